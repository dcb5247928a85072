// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "metrics/exposition.h"
#include "metrics/text_file.h"

#include <future>
#include <optional>
#include <thread>

namespace rocm_dmabuf::metrics {

/// Keeps the process's file of metrics for as long as somebody subscribes.
/// Thread-safe.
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

    /// From now on a thread keeps the file up to date. Until then the figures
    /// seldom change, and `refresh` is called when they may have.
    void start_following() noexcept;
    void refresh() noexcept;

    /// Removes the file, for a process that exits with subscriptions left.
    void stop() noexcept;

private:
    void catch_up() noexcept REQUIRES(mutex_);
    void open_file() REQUIRES(mutex_);
    void end() noexcept REQUIRES(mutex_);
    void keep_up_to_date(const std::shared_future<void> &ended) noexcept;
    void update(bool with_sweep) noexcept;
    void note(const std::exception &failure) noexcept;

    std::string folder_;
    nic::usage &registered_;
    void (*const warn_)(const std::exception &failure);

    /// While the thread runs, these are its own.
    std::optional<process> who_;
    std::optional<text_file> file_;
    bool warned_ = false;

    ranked_mutex mutex_{lock_rank::metrics};
    bool follows_ GUARDED_BY(mutex_) = false;
    size_t subscribers_ GUARDED_BY(mutex_) = 0;
    std::optional<std::promise<void>> ending_ GUARDED_BY(mutex_);
    std::thread thread_ GUARDED_BY(mutex_);
};

} // namespace rocm_dmabuf::metrics
