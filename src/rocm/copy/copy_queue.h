// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/copy/bounce_ring.h"
#include "rocm/copy/signal_pool.h"
#include "rocm/copy/submitter.h"
#include "util/mutex.h"

#include <condition_variable>
#include <optional>
#include <thread>

namespace rocm_dmabuf::rocm {

/// Asynchronous copies, reported in the order they were posted. Each has a
/// ticket, counted from 1. One that fails is repeated. For one calling thread
/// at a time, apart from `release_finished`.
///
/// While the engine is busy, small commands for it are held back, so that they
/// can merge or go as a batch. They go when no more can join them, at the next
/// `submit`, or from a helper thread soon after the engine falls idle. That
/// thread also moves on whatever waits for a signal or for the bounce buffer.
class copy_queue {
public:
    copy_queue(const api &hsa, hsa_agent_t cpu, size_t max_signals,
               batching mode);
    copy_queue(const copy_queue &) = delete;
    copy_queue &operator=(const copy_queue &) = delete;
    /// Waits for the engine, which may still be using our signals and pins.
    ~copy_queue();

    /// A staged command needs one.
    bool has_bounce_buffer() const { return bounce_.is_open(); }
    void set_bounce_buffer(pool_buffer memory);

    /// False while commands wait for a signal. `post` takes more all the same,
    /// so that one operation can always be posted whole.
    bool has_room() const { return !out_of_signals_; }

    /// Returns the ticket of the command that carries the copy. A staged one
    /// is cut into several, and that is the last.
    uint64_t post(copy_command &&command);
    /// Blocks until all commands have finished, and retires them. Returns
    /// whether they worked. It needs no helper thread.
    bool run(copy_command &&command);
    uint64_t last_ticket() const { return commands_.end_position(); }
    uint64_t last_retired() const { return commands_.begin_position(); }

    /// Sends all that signals and the bounce buffer allow.
    void submit();
    /// Blocks until every command up to `ticket` has finished.
    void wait_for(uint64_t ticket);
    /// Retires the oldest batch if it has finished: whether it worked.
    std::optional<bool> retire();

    /// Lets go of what the finished commands kept alive, without retiring
    /// them. Any thread may call it; it does nothing if the queue is in use.
    void release_finished();

    /// The signal that the oldest command waits on; nothing if it is finished
    /// or there is no command.
    std::optional<hsa_signal_t> awaited_signal();

private:
    /// A batch that ROCr has been given.
    struct submission {
        batch commands;
        hsa_signal_t signal{};
        uintptr_t bounce = 0;
        uint8_t attempts = 1;
        bool on_second_gpu = false;
        bool worked = false;
    };

    void push(copy_command &&command) REQUIRES(mutex_);
    void push_staged(const copy_command &whole) REQUIRES(mutex_);
    bool may_hold_newest() REQUIRES(mutex_);
    void submit_up_to(uint64_t end) REQUIRES(mutex_);
    bool submit_next(uint64_t end) REQUIRES(mutex_);
    bool launch(uint64_t first, const submission &which) REQUIRES(mutex_);
    std::optional<hsa_signal_t> take_signal() REQUIRES(mutex_);
    void collect_finished() REQUIRES(mutex_);
    bool collect_oldest() REQUIRES(mutex_);
    bool engine_busy() REQUIRES(mutex_);

    bool needs_helper() const REQUIRES(mutex_);
    bool wake_helper() REQUIRES(mutex_);
    void run_helper();
    void move_on() REQUIRES(mutex_);

    const api &hsa_;
    const hsa_agent_t cpu_;
    const size_t most_held_;

    ranked_mutex mutex_{lock_rank::copy_queue};
    submitter submitter_ GUARDED_BY(mutex_);
    signal_stock signals_ GUARDED_BY(mutex_);
    std::atomic<bool> out_of_signals_{false};
    /// Only the calling thread opens it.
    bounce_ring bounce_;

    /// Only the calling thread changes its positions, so it reads them freely.
    ring<copy_command> commands_;
    // Positions in commands_: begin <= finished_ <= submitted_ <= end.
    uint64_t finished_ GUARDED_BY(mutex_) = 0;
    uint64_t submitted_ GUARDED_BY(mutex_) = 0;
    /// No other thread touches the commands before this one.
    uint64_t released_ GUARDED_BY(mutex_) = 0;
    /// Up to here, commands may need a second engine started.
    uint64_t relayed_end_ GUARDED_BY(mutex_) = 0;

    /// It has room for one for each command, so that no other thread allocates.
    ring<submission> submissions_ GUARDED_BY(mutex_);
    uint64_t oldest_running_ GUARDED_BY(mutex_) = 0;

    std::thread helper_;
    std::condition_variable_any helper_wakeup_;
    bool helper_asleep_ GUARDED_BY(mutex_) = false;
    bool closing_ GUARDED_BY(mutex_) = false;
};

} // namespace rocm_dmabuf::rocm
