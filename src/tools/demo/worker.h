// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/demo/gpu_buffer.h"

#include <ucp/api/ucp.h>

#include <functional>
#include <memory>
#include <string>

namespace rocm_dmabuf::demo {

/// A UCP worker with one registered buffer and one peer.
class worker {
public:
    explicit worker(const gpu_buffer &buffer);

    /// What the peer needs for `connect`.
    std::string address() const;
    std::string remote_key() const;

    void connect(const std::string &address, const std::string &remote_key);
    void disconnect();

    /// Starts a read of the peer's buffer, which `flush` completes.
    void get(void *local, uint64_t remote, size_t length);
    void flush();
    void progress() { ucp_worker_progress(worker_.get()); }

    /// Such as "rc_verbs/mlx5_0:1".
    std::string transports() const;

private:
    template <typename object>
    using owner = std::unique_ptr<object, std::function<void(object *)>>;

    void wait(ucs_status_ptr_t request, const std::string &call);

    owner<ucp_context> context_;
    owner<ucp_mem> registration_;
    owner<ucp_worker> worker_;
    ucp_ep_h endpoint_ = nullptr;
    owner<ucp_rkey> peer_key_;
};

} // namespace rocm_dmabuf::demo
