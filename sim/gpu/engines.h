// SPDX-License-Identifier: BSD-3-Clause
// This process's page tables and queues, and the one thread that plays every
// engine of every GPU for it.
#pragma once

#include "sim/gpu/queue.h"
#include "sim/process/lateness.h"

#include <vector>

namespace rocm_dmabuf::sim {

class engines {
public:
    /// Keeps the engines between two packets, so that a change to a page table
    /// never cuts into a copy.
    class pause {
    public:
        pause();

        page_table &table(int agent) const { return owner_.tables_[agent]; }
        std::vector<page_table> &tables() const { return owner_.tables_; }

        uint32_t add_queue(const queue &ring) const;
        bool remove_queue(uint32_t id) const;
        void hold(bool held) const { owner_.held_ = held; }

    private:
        engines &owner_;
        std::unique_lock<std::mutex> lock_;
    };

    /// Cuts the thread's sleep short, because work is likely to be waiting.
    void wake();

private:
    enum class activity { idle, delayed, working };

    [[noreturn]] void run();
    activity step_all();
    activity step(queue &ring);
    void sleep(clock::duration time);

    std::mutex mutex_;
    std::atomic<int> waiting_pauses_ = 0;
    std::vector<page_table> tables_{
        static_cast<size_t>(hardware().gpu_agents())};
    std::map<uint32_t, queue> queues_;
    bool started_ = false;
    bool held_ = false;
    lateness lateness_;

    std::mutex sleep_mutex_;
    std::condition_variable woken_;
    std::atomic<bool> wake_requested_ = false;
};

} // namespace rocm_dmabuf::sim
