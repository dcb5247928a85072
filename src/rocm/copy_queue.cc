// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/copy_queue.h"

#include "rocm/exit_guard.h"
#include "util/counters.h"
#include "util/error.h"
#include "util/thread.h"

namespace rocm_dmabuf::rocm {
namespace {

// From 1 MiB, ROCr copies within a GPU by kernel, not by copy engine, and a
// command's fixed cost has long ceased to matter.
// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/amd_gpu_agent.cpp#L2266
constexpr size_t largest_merged = (1 << 20) - 1;
constexpr std::chrono::microseconds helper_period{200};
// Enough that a steady trickle of copies never takes the pool's lock.
constexpr size_t signals_kept_idle = 8;

bool continues(const copy_command &held, const copy_command &next)
{
    return held.to_id != 0 && held.from_id != 0 && next.to_id == held.to_id &&
           next.from_id == held.from_id && next.to == held.to + held.length &&
           next.from == held.from + held.length &&
           held.length + next.length <= largest_merged;
}

} // namespace

copy_queue::copy_queue(const api &hsa, size_t max_signals)
    : hsa_(hsa), max_signals_(std::min(max_signals, signal_pool::capacity)),
      own_signal_(create_signal(hsa)),
      pool_(signal_pool::shared(hsa)), free_signals_{own_signal_.get()}
{
}

copy_queue::~copy_queue()
{
    {
        const lock_guard lock(mutex_);
        closing_ = true;
    }
    helper_wakeup_.notify_one();
    if (helper_.joinable()) {
        helper_.join();
    }
    const lock_guard lock(mutex_);
    for (; finished_ != submitted_; ++finished_) {
        wait_for_copy(hsa_, commands_.at(finished_).signal);
        free_signals_.push_back(commands_.at(finished_).signal);
    }
    return_signals(1);
}

bool copy_queue::has_room()
{
    const lock_guard lock(mutex_);
    return commands_.end_position() - submitted_ <= 1;
}

uint64_t copy_queue::post(copy_command &&command)
{
    const lock_guard lock(mutex_);
    if (submitted_ != last_ticket() &&
        continues(commands_.back().command, command)) {
        commands_.back().command.length += command.length;
        return last_ticket();
    }
    const bool worth_holding = command.length <= largest_merged / 2 &&
                               command.to_id != 0 && command.from_id != 0;
    commands_.push({std::move(command)});
    submit_up_to(last_ticket() - 1);
    if (!(worth_holding && engine_busy() && wake_helper())) {
        submit_up_to(last_ticket());
        if (submitted_ != last_ticket()) {
            wake_helper();
        }
    }
    return last_ticket();
}

void copy_queue::submit()
{
    const lock_guard lock(mutex_);
    submit_up_to(last_ticket());
}

void copy_queue::wait_for(uint64_t ticket)
{
    const lock_guard lock(mutex_);
    while (finished_ < ticket) {
        submit_up_to(last_ticket());
        if (finished_ != submitted_) {
            wait_for_copy(hsa_, commands_.at(finished_).signal);
        }
        collect_finished();
    }
}

std::optional<bool> copy_queue::retire()
{
    entry retired; // its keepalives are dropped after the lock
    const lock_guard lock(mutex_);
    if (last_retired() == finished_) {
        collect_finished();
    }
    if (last_retired() == finished_) {
        return std::nullopt;
    }
    retired = commands_.pop();
    return retired.worked;
}

void copy_queue::release_finished()
{
    std::vector<std::shared_ptr<const void>> dropped; // after the lock
    if (!mutex_.try_lock()) {
        return;
    }
    const lock_guard lock(mutex_, std::adopt_lock);
    collect_finished();
    submit_up_to(last_ticket());
    for (released_ = std::max(released_, last_retired()); released_ < finished_;
         ++released_) {
        copy_command &done = commands_.at(released_).command;
        dropped.push_back(std::move(done.to_keepalive));
        dropped.push_back(std::move(done.from_keepalive));
    }
}

std::optional<hsa_signal_t> copy_queue::awaited_signal()
{
    const lock_guard lock(mutex_);
    submit_up_to(last_ticket());
    collect_finished();
    if (commands_.empty() || last_retired() != finished_) {
        return std::nullopt;
    }
    return commands_.front().signal;
}

void copy_queue::collect_finished()
{
    for (; finished_ != submitted_; ++finished_) {
        entry &oldest = commands_.at(finished_);
        const hsa_signal_value_t value =
            hsa_.hsa_signal_load_scacquire(oldest.signal);
        if (value > 0) {
            return;
        }
        if (value < 0 && oldest.attempts++ < copy_attempts) {
            count(counter::copies_repeated);
            oldest.command.submit(hsa_, oldest.signal);
            return;
        }
        oldest.worked = value == 0;
        free_signals_.push_back(oldest.signal);
    }
    if (finished_ == last_ticket()) {
        return_signals(signals_kept_idle);
    }
}

bool copy_queue::take_signal(hsa_signal_t &taken)
{
    if (free_signals_.empty()) {
        collect_finished();
    }
    if (!free_signals_.empty()) {
        taken = free_signals_.back();
        free_signals_.pop_back();
        return true;
    }
    if (signals_held_ >= max_signals_) {
        return false;
    }
    try {
        // So that freeing a signal never allocates.
        free_signals_.reserve(max_signals_);
    } catch (const std::bad_alloc &) {
        return false;
    }
    const std::optional<hsa_signal_t> borrowed = pool_->borrow();
    if (borrowed) {
        taken = *borrowed;
        ++signals_held_;
    }
    return borrowed.has_value();
}

// Only while all that it holds are free.
void copy_queue::return_signals(size_t kept)
{
    for (; signals_held_ > kept; --signals_held_) {
        if (free_signals_.back().handle == own_signal_.get().handle) {
            std::swap(free_signals_.front(), free_signals_.back());
        }
        pool_->give_back(free_signals_.back());
        free_signals_.pop_back();
    }
}

void copy_queue::submit_up_to(uint64_t end)
{
    while (submitted_ < end && take_signal(commands_.at(submitted_).signal)) {
        const entry &next = commands_.at(submitted_++);
        next.command.submit(hsa_, next.signal);
    }
}

bool copy_queue::engine_busy()
{
    return finished_ != submitted_ &&
           hsa_.hsa_signal_load_scacquire(commands_.at(submitted_ - 1).signal) >
               0;
}

bool copy_queue::wake_helper()
{
    if (!helper_.joinable()) {
        try {
            helper_ = start_thread("rocm_copy_queue", [this] { run_helper(); });
        } catch (const std::exception &) {
            return false;
        }
    }
    if (std::exchange(helper_asleep_, false)) {
        helper_wakeup_.notify_one();
    }
    return true;
}

// It looks in at intervals, since being woken for each held command would cost
// the poster a system call.
void copy_queue::run_helper()
{
    for (uint64_t ticket_seen = 0;;) {
        std::this_thread::sleep_for(helper_period);
        {
            const exit_guard guard;
            const lock_guard lock(mutex_);
            if (guard.exiting() || closing_) {
                return;
            }
            if (submitted_ != last_ticket()) {
                submit_up_to(last_ticket() - (engine_busy() ? 1 : 0));
            }
        }
        const lock_guard lock(mutex_);
        helper_asleep_ = submitted_ == last_ticket() &&
                         std::exchange(ticket_seen, submitted_) == submitted_;
        while (helper_asleep_ && !closing_) {
            helper_wakeup_.wait(mutex_);
        }
    }
}

} // namespace rocm_dmabuf::rocm
