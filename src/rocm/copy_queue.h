// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/copy_command.h"
#include "rocm/signal_pool.h"
#include "util/mutex.h"
#include "util/ring.h"

#include <condition_variable>
#include <optional>
#include <thread>

namespace rocm_dmabuf::rocm {

/// Asynchronous copies, reported in the order they were posted. Each has a
/// ticket, counted from 1. One that fails is repeated. For one calling thread
/// at a time, apart from `release_finished`.
///
/// While the engine is busy, the newest command is held back so that adjacent
/// ones can join it. It goes out with the next command that cannot, at the
/// next `submit`, or from a helper thread soon after the engine falls idle.
class copy_queue {
public:
    copy_queue(const api &hsa, size_t max_signals);
    copy_queue(const copy_queue &) = delete;
    copy_queue &operator=(const copy_queue &) = delete;
    /// Waits for the engine, which may still be using our signals and pins.
    ~copy_queue();

    /// False while commands wait for a signal. `post` takes more all the same,
    /// so that one operation can always be posted whole.
    bool has_room();

    /// Returns the ticket of the command that carries the copy.
    uint64_t post(copy_command &&command);
    uint64_t last_ticket() const { return commands_.end_position(); }
    uint64_t last_retired() const { return commands_.begin_position(); }

    /// Sends all that signals allow.
    void submit();
    /// Blocks until every command up to `ticket` has finished.
    void wait_for(uint64_t ticket);
    /// Retires the oldest command if it has finished: whether it worked.
    std::optional<bool> retire();

    /// Lets go of what the finished commands kept alive, without retiring
    /// them. Any thread may call it; it does nothing if the queue is in use.
    void release_finished();

    /// The signal that the oldest command waits on; nothing if it is finished
    /// or there is no command.
    std::optional<hsa_signal_t> awaited_signal();

private:
    struct entry {
        copy_command command;
        hsa_signal_t signal{};
        unsigned attempts = 1;
        bool worked = false;
    };

    void collect_finished() REQUIRES(mutex_);
    void submit_up_to(uint64_t end) REQUIRES(mutex_);
    bool engine_busy() REQUIRES(mutex_);
    bool take_signal(hsa_signal_t &taken) REQUIRES(mutex_);
    void return_signals(size_t kept) REQUIRES(mutex_);
    bool wake_helper() REQUIRES(mutex_);

    void run_helper();

    const api &hsa_;
    const size_t max_signals_;
    /// With this one in hand, getting no other is only back-pressure.
    const unique_signal own_signal_;
    const std::shared_ptr<signal_pool> pool_;
    size_t signals_held_ GUARDED_BY(mutex_) = 1;
    std::vector<hsa_signal_t> free_signals_ GUARDED_BY(mutex_);

    ranked_mutex mutex_{lock_rank::copy_queue};
    /// Only the calling thread changes its positions, so it reads them freely.
    ring<entry> commands_;
    // Positions in commands_: begin <= finished_ <= submitted_ <= end.
    uint64_t finished_ GUARDED_BY(mutex_) = 0;
    uint64_t submitted_ GUARDED_BY(mutex_) = 0;
    uint64_t released_ GUARDED_BY(mutex_) =
        0; ///< earlier commands keep nothing alive

    std::thread helper_;
    std::condition_variable_any helper_wakeup_;
    bool helper_asleep_ GUARDED_BY(mutex_) = false;
    bool closing_ GUARDED_BY(mutex_) = false;
};

} // namespace rocm_dmabuf::rocm
