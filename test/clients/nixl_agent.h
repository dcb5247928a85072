// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The UCP calls of NIXL 1.4's UCX backend, with the thread pool that vLLM asks
// for: one shared worker under a progress thread, and one for each pool thread.

#include "support/ucp_link.h"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace rocm_dmabuf::test {

class nixl_agent {
public:
    static constexpr size_t pool_threads = 4;

    /// A range in the region of that number, here and at the peer.
    struct descriptor {
        size_t region;
        size_t local_offset;
        size_t remote_offset;
        size_t length;
    };

    nixl_agent();
    nixl_agent(const nixl_agent &) = delete;
    ~nixl_agent();

    /// False if UCX takes it for host memory, which NIXL refuses.
    bool register_vram(const memory &buffer);
    /// Trades addresses and keys with the other rank.
    void connect(rank &self);
    void disconnect();

    /// Splits the batch over the pool. `which` is put or get.
    ucs_status_t transfer(operation which,
                          const std::vector<descriptor> &batch);
    ucs_status_t notify(const std::string &message);
    /// Leaves all progress to the progress thread.
    std::string await_notification();

private:
    struct region {
        char *base;
        ucp_mem_h memh;
        std::string key;
        uint64_t remote_base;
    };

    struct lane {
        ucp_worker_h worker = nullptr;
        ucp_ep_h ep = nullptr;
        std::vector<ucp_rkey_h> keys;
    };

    void listen_for_notifications();
    void progress_until_stopped() const;
    ucs_status_t post(const lane &own, operation which, const descriptor *first,
                      const descriptor *last) const;

    ucp_context_h context_ = nullptr;
    std::vector<lane> lanes_; ///< the shared one first
    std::vector<region> regions_;
    unique_fd stop_;
    std::thread progress_thread_;
    std::mutex mutex_;
    std::condition_variable notified_;
    std::optional<std::string> notification_;
};

} // namespace rocm_dmabuf::test
