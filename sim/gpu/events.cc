// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/events.h"

#include "sim/machine/description.h"
#include "sim/machine/system.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

namespace rocm_dmabuf::sim {
namespace {

// For a signal event, an item starts with the age that the caller last saw, or
// 0. Headers before KFD 1.14 have no name for that field.
uint64_t age_in(const kfd_event_data &item)
{
    uint64_t age = 0;
    memcpy(&age, &item, sizeof(age));
    return age;
}

} // namespace

int event_table::create(kfd_ioctl_create_event_args &args)
{
    const std::lock_guard lock(mutex_);
    const bool is_signal = args.event_type == KFD_IOC_EVENT_SIGNAL;
    uint32_t id = is_signal ? search_from_ : KFD_SIGNAL_EVENT_LIMIT;
    while (events_.count(id) != 0) {
        ++id;
    }
    if (is_signal) {
        search_from_ = id;
        if (id >= KFD_SIGNAL_EVENT_LIMIT) {
            return ENOSPC;
        }
    }
    events_[id] = {args.event_type, args.auto_reset != 0};
    args.event_id = id;
    args.event_slot_index = id;
    args.event_trigger_data = id;
    // Any non-zero value does: on a discrete GPU, ROCr supplies the page.
    args.event_page_offset = is_signal ? 1 : 0;
    return 0;
}

int event_table::destroy(uint32_t id)
{
    const std::lock_guard lock(mutex_);
    if (events_.erase(id) == 0) {
        return EINVAL;
    }
    search_from_ = std::min(search_from_, id);
    changed_.notify_all();
    return 0;
}

void event_table::signal(event &target)
{
    target.signalled = true;
    ++target.age;
    changed_.notify_all();
}

int event_table::set(uint32_t id)
{
    const std::lock_guard lock(mutex_);
    const auto found = events_.find(id);
    if (found == events_.end()) {
        return EINVAL;
    }
    signal(found->second);
    return 0;
}

int event_table::reset(uint32_t id)
{
    const std::lock_guard lock(mutex_);
    const auto found = events_.find(id);
    if (found == events_.end()) {
        return EINVAL;
    }
    found->second.signalled = false;
    return 0;
}

void event_table::deliver(event &fired, kfd_event_data &item)
{
    if (fired.auto_reset) {
        fired.signalled = false;
    }
    if (fired.type == KFD_IOC_EVENT_MEMORY) {
        item.memory_exception_data = fired.fault;
    } else if (fired.type == KFD_IOC_EVENT_SIGNAL && age_in(item) != 0) {
        memcpy(&item, &fired.age, sizeof(fired.age));
    }
}

int event_table::wait(kfd_ioctl_wait_events_args &args)
{
    auto *items = reinterpret_cast<kfd_event_data *>(args.events_ptr);
    std::unique_lock lock(mutex_);
    std::vector<uint64_t> seen(args.num_events);
    for (uint32_t i = 0; i < args.num_events; ++i) {
        const auto found = events_.find(items[i].event_id);
        if (found == events_.end()) {
            return EINVAL;
        }
        const bool has_age =
            found->second.type == KFD_IOC_EVENT_SIGNAL && age_in(items[i]) != 0;
        seen[i] = has_age ? age_in(items[i]) : found->second.age;
    }

    std::vector<uint32_t> fired;
    bool destroyed = false;
    const auto finished = [&] {
        fired.clear();
        for (uint32_t i = 0; i < args.num_events; ++i) {
            const auto found = events_.find(items[i].event_id);
            if (found == events_.end()) {
                destroyed = true;
                return true;
            }
            if (found->second.signalled || found->second.age != seen[i]) {
                fired.push_back(i);
            }
        }
        return fired.size() >= (args.wait_for_all != 0 ? args.num_events : 1);
    };
    if (!changed_.wait_for(lock, std::chrono::milliseconds(args.timeout),
                           finished)) {
        args.wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
        return 0;
    }
    if (destroyed) {
        args.wait_result = KFD_IOC_WAIT_RESULT_FAIL;
        return EIO;
    }
    for (const uint32_t i : fired) {
        deliver(events_.at(items[i].event_id), items[i]);
    }
    args.wait_result = KFD_IOC_WAIT_RESULT_COMPLETE;
    return 0;
}

void event_table::report_memory_fault(int agent, uint64_t address,
                                      bool read_only)
{
    const std::lock_guard lock(mutex_);
    for (auto &[id, target] : events_) {
        if (target.type != KFD_IOC_EVENT_MEMORY) {
            continue;
        }
        target.fault = {};
        target.fault.failure.NotPresent = read_only ? 0 : 1;
        target.fault.failure.ReadOnly = read_only ? 1 : 0;
        target.fault.va = page_floor(address);
        target.fault.gpu_id = first_kfd_gpu_id + agent;
        signal(target);
    }
}

} // namespace rocm_dmabuf::sim
