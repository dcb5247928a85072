// SPDX-License-Identifier: BSD-3-Clause
// KFD's events: how a GPU wakes a waiting thread.
#pragma once

#include <linux/kfd_ioctl.h>

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>

namespace rocm_dmabuf::sim {

/// Thread-safe. Functions that return an int return 0 or an errno value.
class event_table {
public:
    int create(kfd_ioctl_create_event_args &args);
    int destroy(uint32_t id);
    int set(uint32_t id);
    int reset(uint32_t id);
    int wait(kfd_ioctl_wait_events_args &args);

    void report_memory_fault(int agent, uint64_t address, bool read_only);

private:
    struct event {
        uint32_t type;
        bool auto_reset;
        bool signalled = false;
        uint64_t age = 1;
        kfd_hsa_memory_exception_data fault{};
    };

    void signal(event &target);
    static void deliver(event &fired, kfd_event_data &item);

    std::mutex mutex_;
    std::condition_variable changed_;
    std::map<uint32_t, event> events_;
    /// No signal event below this id is free.
    uint32_t search_from_ = 1;
};

} // namespace rocm_dmabuf::sim
