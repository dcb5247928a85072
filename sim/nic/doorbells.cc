// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/nic/doorbells.h"

#include "sim/nic/completion.h"
#include "sim/nic/mapped_sends.h"
#include "sim/nic/transport.h"

#include <endian.h>

namespace rocm_dmabuf::sim {
namespace {

// The pause grows with the time since the last work, so that idle processes
// leave the cores to the others.
constexpr clock::duration shortest_pause = std::chrono::microseconds(20);
constexpr clock::duration longest_pause = std::chrono::milliseconds(2);
constexpr int idle_time_per_pause = 8;

/// Replaces a request to arm once it is read. The first request is all zeros,
/// and may be repeated, so a change of value would not show it.
constexpr __be32 no_request = UINT32_MAX;

__be32 *arm_record(const completion_queue &queue)
{
    return reinterpret_cast<__be32 *>(queue.mapped.ring.doorbell_record) + 1;
}

bool poll_sends(queue_pair &pair)
{
    if (!has_unread_sends(pair) && pair.sends.empty()) {
        return false;
    }
    const locked_fabric shared;
    const uint16_t fetched = pair.fetched;
    fetch_sends(pair);
    const uint32_t waiting = pair.sends.size();
    run_sends(*shared, pair);
    return pair.fetched != fetched || pair.sends.size() != waiting;
}

bool poll_arming(completion_queue &queue)
{
    __be32 *record = arm_record(queue);
    if (__atomic_load_n(record, __ATOMIC_RELAXED) == no_request) {
        return false;
    }
    const locked_fabric shared;
    arm_mapped_queue(queue, be32toh(__atomic_exchange_n(record, no_request,
                                                        __ATOMIC_ACQ_REL)));
    return true;
}

} // namespace

void doorbells::watch(queue_pair &pair)
{
    const std::lock_guard lock(mutex_);
    pairs_[pair.id] = &pair;
    wake_thread();
}

void doorbells::watch(completion_queue &queue)
{
    const std::lock_guard lock(mutex_);
    *arm_record(queue) = no_request;
    completion_queues_[queue.id] = &queue;
    wake_thread();
}

void doorbells::forget_queue_pair(uint32_t id)
{
    const std::lock_guard lock(mutex_);
    pairs_.erase(id);
}

void doorbells::forget_completion_queue(uint32_t id)
{
    const std::lock_guard lock(mutex_);
    completion_queues_.erase(id);
}

void doorbells::wake_thread()
{
    if (!std::exchange(started_, true)) {
        start_device_thread("sim-doorbells", [this] { run(); });
    }
    changed_.notify_one();
}

bool doorbells::poll()
{
    bool busy = false;
    for (const auto &[id, pair] : pairs_) {
        busy |= poll_sends(*pair);
    }
    for (const auto &[id, queue] : completion_queues_) {
        busy |= poll_arming(*queue);
    }
    return busy;
}

void doorbells::run()
{
    std::unique_lock lock(mutex_);
    clock::time_point last_work = clock::now();
    for (;;) {
        if (pairs_.empty() && completion_queues_.empty()) {
            changed_.wait(lock);
        }
        if (poll()) {
            last_work = clock::now();
        }
        const clock::duration idle = clock::now() - last_work;
        changed_.wait_for(lock, std::clamp(idle / idle_time_per_pause,
                                           shortest_pause, longest_pause));
    }
}

} // namespace rocm_dmabuf::sim
