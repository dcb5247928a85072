// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/copy/copy_queue.h"

#include "rocm/runtime/exit_guard.h"
#include "util/counters.h"
#include "util/error.h"
#include "util/thread.h"

#include <cstring>

namespace rocm_dmabuf::rocm {
namespace {

// From 1 MiB, ROCr copies within a GPU by kernel, not by copy engine, and a
// command's fixed cost has long ceased to matter.
// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/amd_gpu_agent.cpp#L2266
constexpr size_t largest_merged = (1 << 20) - 1;
constexpr std::chrono::microseconds helper_period{200};
// Enough that a steady trickle of copies never takes the pool's lock.
constexpr size_t signals_kept_idle = 8;

bool may_merge(const copy_command &command)
{
    return command.to_id != 0 && command.from_id != 0 &&
           command.staged == staging::none;
}

bool continues(const copy_command &held, const copy_command &next)
{
    return next.to == held.to + held.length &&
           next.from == held.from + held.length && may_merge(held) &&
           next.to_id == held.to_id && next.from_id == held.from_id &&
           next.has_route_of(held) && next.write_claim == held.write_claim &&
           held.length + next.length <= largest_merged;
}

/// The part of a staged command that fills the bounce buffer, or empties it.
copy_command leg_of(const copy_command &whole, bool fills, uintptr_t bounce,
                    hsa_agent_t cpu)
{
    copy_command leg;
    leg.to = fills ? bounce : whole.to;
    leg.from = fills ? whole.from : bounce;
    leg.length = whole.length;
    leg.to_agent = fills ? cpu : whole.to_agent;
    leg.from_agent = fills ? whole.from_agent : cpu;
    return leg;
}

} // namespace

copy_queue::copy_queue(const api &hsa, hsa_agent_t cpu, size_t max_signals,
                       batching mode)
    : hsa_(hsa), cpu_(cpu),
      most_held_(std::min(max_signals, submitter::largest_batch)),
      submitter_(hsa, cpu, mode), signals_(hsa, max_signals)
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
    while (oldest_running_ != submissions_.end_position()) {
        const hsa_signal_t signal = submissions_.at(oldest_running_++).signal;
        wait_for_copy(hsa_, signal);
        signals_.put_back(signal);
    }
}

void copy_queue::set_bounce_buffer(pool_buffer memory)
{
    const lock_guard lock(mutex_);
    bounce_.open(std::move(memory));
}

// If it throws, it has added nothing.
void copy_queue::push(copy_command &&command)
{
    if (command.staged != staging::none) {
        push_staged(command);
        return;
    }
    submissions_.reserve(commands_.size() + 1);
    commands_.push(std::move(command));
}

void copy_queue::push_staged(const copy_command &whole)
{
    constexpr size_t step = bounce_ring::largest_part;
    const size_t total = commands_.size() + (whole.length + step - 1) / step;
    commands_.reserve(total);
    submissions_.reserve(total);
    for (size_t done = 0; done < whole.length; done += step) {
        commands_.push(whole);
        copy_command &part = commands_.back();
        part.to += done;
        part.from += done;
        part.length = std::min(step, whole.length - done);
    }
    if (whole.staged == staging::between_gpus) {
        relayed_end_ = last_ticket();
    }
}

bool copy_queue::run(copy_command &&command)
{
    {
        const lock_guard lock(mutex_);
        push(std::move(command));
    }
    wait_for(last_ticket());
    bool all_worked = true;
    while (last_retired() != last_ticket()) {
        all_worked &= retire() == true;
    }
    return all_worked;
}

uint64_t copy_queue::post(copy_command &&command)
{
    const lock_guard lock(mutex_);
    if (submitted_ != last_ticket() && continues(commands_.back(), command)) {
        commands_.back().length += command.length;
        return last_ticket();
    }
    // The earlier ones can grow no more, so they show whether they are a batch.
    const size_t held = last_ticket() - submitted_;
    if (held >= most_held_ ||
        (held == submitter::fewest_rows &&
         submitter_.choose(commands_, submitted_, last_ticket()).count <
             held)) {
        submit_up_to(last_ticket());
    }
    push(std::move(command));
    if (!(may_hold_newest() && wake_helper())) {
        submit_up_to(last_ticket());
        if (needs_helper()) {
            wake_helper();
        }
    }
    return last_ticket();
}

// Only behind a command for the same engine, which it would wait for anyway.
bool copy_queue::may_hold_newest()
{
    const uint64_t position = last_ticket() - 1;
    const copy_command &newest = commands_.at(position);
    return position != finished_ &&
           newest.has_route_of(commands_.at(position - 1)) &&
           (submitter_.may_batch(newest) ||
            (may_merge(newest) && newest.length <= largest_merged / 2)) &&
           (submitted_ != position || engine_busy());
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
            wait_for_copy(hsa_, submissions_.at(oldest_running_).signal);
        }
        collect_finished();
    }
}

std::optional<bool> copy_queue::retire()
{
    submission oldest;
    {
        const lock_guard lock(mutex_);
        if (last_retired() == finished_) {
            collect_finished();
        }
        if (last_retired() == finished_) {
            return std::nullopt;
        }
        oldest = submissions_.pop();
        released_ = std::max(released_, last_retired() + oldest.commands.count);
    }
    // Dropping a keepalive may unmap, which is slow.
    for (size_t i = 0; i < oldest.commands.count; ++i) {
        commands_.pop();
    }
    return oldest.worked;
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
    for (; released_ < finished_; ++released_) {
        copy_command &done = commands_.at(released_);
        dropped.push_back(std::move(done.to_keepalive));
        dropped.push_back(std::move(done.from_keepalive));
        dropped.push_back(std::move(done.write_claim));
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
    return submissions_.front().signal;
}

void copy_queue::submit_up_to(uint64_t end)
{
    while (submitted_ < end && submit_next(end)) {
    }
}

bool copy_queue::submit_next(uint64_t end)
{
    const std::optional<hsa_signal_t> signal = take_signal();
    out_of_signals_.store(!signal, std::memory_order_relaxed);
    if (!signal) {
        return false;
    }
    submission next{submitter_.choose(commands_, submitted_, end), *signal};
    const copy_command &first = commands_.at(submitted_);
    if (first.staged != staging::none) {
        std::optional<uintptr_t> part;
        while (!(part = bounce_.take(first.length))) {
            if (!collect_oldest()) {
                signals_.put_back(*signal);
                return false;
            }
        }
        next.bounce = *part;
    }
    if (first.staged == staging::from_host) {
        std::memcpy(pointer_to(next.bounce), pointer_to(first.from),
                    first.length);
    }
    if (!launch(submitted_, next)) {
        next.commands = {};
        launch(submitted_, next);
    }
    submitted_ += next.commands.count;
    submissions_.push(next);
    return true;
}

// Returns false if ROCr refuses it for being a batch.
bool copy_queue::launch(uint64_t first, const submission &which)
{
    if (which.commands.form != batch::single) {
        return submitter_.submit(commands_, first, which.commands,
                                 which.signal);
    }
    const copy_command &command = commands_.at(first);
    if (command.staged == staging::none) {
        submitter_.submit(command, which.signal);
        return true;
    }
    const bool fills =
        command.staged != staging::from_host && !which.on_second_gpu;
    submitter_.submit(leg_of(command, fills, which.bounce, cpu_), which.signal);
    return true;
}

std::optional<hsa_signal_t> copy_queue::take_signal()
{
    std::optional<hsa_signal_t> taken = signals_.take_free();
    if (!taken && collect_oldest()) {
        taken = signals_.take_free();
    }
    return taken ? taken : signals_.borrow();
}

void copy_queue::collect_finished()
{
    while (collect_oldest()) {
    }
    if (finished_ == last_ticket()) {
        signals_.trim(signals_kept_idle);
    }
}

// Returns whether the oldest running submission has come to its end.
bool copy_queue::collect_oldest()
{
    if (finished_ == submitted_) {
        return false;
    }
    submission &oldest = submissions_.at(oldest_running_);
    const hsa_signal_value_t value =
        hsa_.hsa_signal_load_scacquire(oldest.signal);
    if (value > 0) {
        return false;
    }
    if (value < 0 && oldest.attempts++ < copy_attempts) {
        count(counter::copies_repeated, oldest.commands.count);
        launch(finished_, oldest);
        return false;
    }
    oldest.worked = value == 0;
    const copy_command &first = commands_.at(finished_);
    if (oldest.worked && first.staged == staging::between_gpus &&
        !std::exchange(oldest.on_second_gpu, true)) {
        launch(finished_, oldest);
        return false;
    }
    if (oldest.worked && first.staged == staging::to_host) {
        std::memcpy(pointer_to(first.to), pointer_to(oldest.bounce),
                    first.length);
    }
    if (first.staged != staging::none) {
        bounce_.give_back(oldest.bounce, first.length);
    }
    signals_.put_back(oldest.signal);
    finished_ += oldest.commands.count;
    ++oldest_running_;
    return true;
}

bool copy_queue::engine_busy()
{
    return finished_ != submitted_ &&
           hsa_.hsa_signal_load_scacquire(submissions_.back().signal) > 0;
}

bool copy_queue::needs_helper() const
{
    return submitted_ != last_ticket() || finished_ < relayed_end_;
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

// It looks in at intervals, and only if the queue is not in use, since a
// wake-up or a contended lock would cost the poster a system call.
void copy_queue::run_helper()
{
    for (uint64_t ticket_seen = 0;;) {
        std::this_thread::sleep_for(helper_period);
        {
            const exit_guard guard;
            if (guard.exiting()) {
                return;
            }
            if (!mutex_.try_lock()) {
                continue;
            }
            const lock_guard lock(mutex_, std::adopt_lock);
            if (closing_) {
                return;
            }
            if (needs_helper()) {
                move_on();
            }
            if (needs_helper() ||
                std::exchange(ticket_seen, submitted_) != submitted_) {
                continue;
            }
            helper_asleep_ = true;
        }
        const lock_guard lock(mutex_);
        while (helper_asleep_ && !closing_) {
            helper_wakeup_.wait(mutex_);
        }
    }
}

void copy_queue::move_on()
{
    collect_finished();
    const bool is_gathering =
        submitted_ != last_ticket() && !out_of_signals_ &&
        commands_.at(submitted_).staged == staging::none && engine_busy();
    if (!is_gathering) {
        submit_up_to(last_ticket());
    }
}

} // namespace rocm_dmabuf::rocm
