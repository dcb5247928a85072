// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// support/ucp_link.h needs ROCr, and the UCX that it was built for. This runs
// on any UCX, and on nothing else.

#include "support/rank.h"
#include "unseen/buffer.h"

#include <ucp/api/ucp.h>

namespace rocm_dmabuf::test::unseen {

struct connection_options {
    uint64_t features = UCP_FEATURE_TAG;
    bool peer_errors = false;
    bool one_sided = false; ///< only rank 0 makes an endpoint to the other
};

/// A rank's worker, with endpoints to the other rank and to itself. Both ranks
/// make and destroy theirs together. Any failure ends the rank.
class connection {
public:
    connection(rank &self, const connection_options &options);
    connection(const connection &) = delete;
    ~connection();

    ucp_context_h context() const { return context_; }
    /// Null at the far end of a one-sided connection.
    ucp_ep_h to_peer() const { return to_peer_; }
    ucp_ep_h to_itself();

    /// Both ranks offer one buffer for puts and gets. Returns the key's size.
    size_t expose(const buffer &memory);

    /// Each returns a request for `wait`.
    static void *send(ucp_ep_h ep, const buffer &from, size_t length);
    void *receive(const buffer &to, size_t length);
    void *put(const buffer &from, size_t length);
    void *get(const buffer &to, size_t length);

    void wait(void *request);
    void flush();

private:
    ucp_ep_h connect(const std::string &address, bool peer_errors);
    void idle();

    rank &self_;
    const connection_options options_;
    ucp_context_h context_ = nullptr;
    ucp_worker_h worker_ = nullptr;
    std::string address_;
    ucp_ep_h to_peer_ = nullptr;
    ucp_ep_h to_itself_ = nullptr;
    ucp_mem_h exposed_ = nullptr;
    ucp_rkey_h peers_key_ = nullptr;
    uint64_t peers_buffer_ = 0;
};

} // namespace rocm_dmabuf::test::unseen
