// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "metrics/exposition.h"
#include "metrics/text_file.h"

#include <future>
#include <optional>
#include <thread>

namespace rocm_dmabuf::metrics {

/// Keeps the process's file of metrics up to date for as long as somebody
/// subscribes. Thread-safe.
class publisher {
    struct unsubscribe {
        void operator()(publisher *from) const noexcept;
    };

public:
    using subscription = std::unique_ptr<publisher, unsubscribe>;

    /// With no folder it does nothing. `warn` hears of the first failure only.
    publisher(std::string folder, nic::usage &registered,
              void (*warn)(const std::exception &failure));

    /// The first one writes the file before it returns.
    subscription subscribe();

    /// Removes the file, for a process that exits with subscriptions left.
    void stop() noexcept;

    /// For pthread_atfork. A child that subscribes gets a file of its own, and
    /// leaves its parent's alone.
    void before_fork() noexcept { updating_.lock(); }
    void after_fork_in_parent() noexcept { updating_.unlock(); }
    void after_fork_in_child() noexcept;

private:
    struct writer {
        std::optional<text_file> file;
        std::optional<std::promise<void>> ending;
        std::thread thread;
    };

    void start() REQUIRES(mutex_);
    void end() noexcept REQUIRES(mutex_);
    void keep_up_to_date(const std::shared_future<void> &ended) noexcept;
    void update(bool with_sweep) noexcept;
    void note(const std::exception &failure) noexcept;

    std::string folder_;
    nic::usage &registered_;
    void (*const warn_)(const std::exception &failure);

    /// While the thread runs, these are its own.
    std::optional<process> who_;
    bool warned_ = false;
    /// Null while nothing is written.
    std::unique_ptr<writer> writer_;
    /// So that a fork finds the thread holding no other lock.
    std::mutex updating_;

    ranked_mutex mutex_{lock_rank::metrics};
    size_t subscribers_ GUARDED_BY(mutex_) = 0;
};

} // namespace rocm_dmabuf::metrics
