// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/engines.h"

#include <algorithm>
#include <thread>

namespace rocm_dmabuf::sim {
namespace {

// A doorbell is a plain store that nothing can wait for, so the queues are
// polled: quickly after recent work, and ever more slowly without any. Spinning
// instead would take the core from a rank that polls for the result.
constexpr clock::duration shortest_sleep = std::chrono::microseconds(10);
constexpr clock::duration longest_sleep = std::chrono::milliseconds(5);
constexpr int idle_time_per_sleep = 16;

} // namespace

engines::pause::pause() : owner_(per_process<engines>())
{
    ++owner_.waiting_pauses_;
    lock_ = std::unique_lock(owner_.mutex_);
    --owner_.waiting_pauses_;
}

uint32_t engines::pause::add_queue(const queue &ring) const
{
    uint32_t id = 0;
    while (!owner_.queues_.emplace(id, ring).second) {
        ++id;
    }
    if (!std::exchange(owner_.started_, true)) {
        start_device_thread("sim-gpu", [&owner = owner_] { owner.run(); });
    }
    return id;
}

bool engines::pause::remove_queue(uint32_t id) const
{
    return owner_.queues_.erase(id) != 0;
}

void engines::wake()
{
    if (!wake_requested_.exchange(true)) {
        const std::lock_guard lock(sleep_mutex_);
        woken_.notify_one();
    }
}

void engines::sleep(clock::duration time)
{
    std::unique_lock lock(sleep_mutex_);
    woken_.wait_for(lock, time,
                    [this] { return wake_requested_.exchange(false); });
}

engines::activity engines::step(queue &ring)
{
    const gpu_memory memory(tables_[ring.agent]);
    const auto position = memory.load<uint64_t>(ring.read_pointer);
    const auto end = memory.load<uint64_t>(ring.write_pointer);
    if (position >= end) {
        return activity::idle;
    }
    if (hardware().late_completion) {
        // One delay serves all that is queued, so throughput survives.
        if (position >= ring.released_position) {
            ring.released_position = end;
            ring.release_time = clock::now() + lateness_.next();
        }
        if (clock::now() < ring.release_time) {
            return activity::delayed;
        }
    }
    const auto processor = ring.aql ? step_aql : step_sdma;
    return processor(ring, memory, per_process<event_table>())
               ? activity::working
               : activity::idle;
}

engines::activity engines::step_all()
{
    const std::lock_guard lock(mutex_);
    activity busiest = activity::idle;
    for (auto &[id, ring] : queues_) {
        if (held_ || ring.faulted) {
            continue;
        }
        try {
            busiest = std::max(busiest, step(ring));
        } catch (const page_fault &fault) {
            ring.faulted = true;
            per_process<event_table>().report_memory_fault(
                ring.agent, fault.address, fault.read_only);
        }
    }
    return busiest;
}

void engines::run()
{
    clock::time_point last_busy = clock::now();
    activity previous = activity::idle;
    for (;;) {
        const activity current = step_all();
        // A mutex is not fair, so a waiting pause has to be let in.
        if (current != activity::working || waiting_pauses_ > 0) {
            if (current != activity::idle || previous != activity::idle) {
                last_busy = clock::now();
            }
            sleep(std::clamp((clock::now() - last_busy) / idle_time_per_sleep,
                             shortest_sleep, longest_sleep));
        }
        previous = current;
    }
}

} // namespace rocm_dmabuf::sim
