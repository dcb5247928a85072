// SPDX-License-Identifier: BSD-3-Clause
// A store to a NIC's register cannot be seen here. So a thread polls the
// doorbell records, which programs write just before they ring.
#pragma once

#include "sim/nic/fabric.h"

#include <condition_variable>
#include <map>
#include <mutex>

namespace rocm_dmabuf::sim {

/// For this process's mapped queues. Call it without the fabric's lock.
class doorbells {
public:
    void watch(queue_pair &pair);
    void watch(completion_queue &queue);

    // Once these return, the thread no longer touches the queue's memory.
    void forget_queue_pair(uint32_t id);
    void forget_completion_queue(uint32_t id);

private:
    void wake_thread();
    [[noreturn]] void run();
    /// Whether there was anything new.
    bool poll();

    std::mutex mutex_;
    std::condition_variable changed_;
    std::map<uint32_t, queue_pair *> pairs_;
    std::map<uint32_t, completion_queue *> completion_queues_;
    bool started_ = false;
};

} // namespace rocm_dmabuf::sim
