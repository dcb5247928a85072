// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "uct/abi/rendezvous.h"
#include "util/shared_library.h"

#include <ucp/api/ucp.h>

#include <mutex>

namespace rocm_dmabuf::uct::patches {

/// UCP estimates a peer's protocols by its own transports. With none for ROCm,
/// it finds no protocol for a key that names such memory but opens no lane to
/// it, and a receiver then waits for ever. So no rendezvous has such a key.
/// https://github.com/openucx/ucx/issues/10273
class rendezvous_keys {
public:
    explicit rendezvous_keys(const shared_library &ucp);

    /// For a key that has been packed, and its tables hidden. Returns its new
    /// size. Thread-safe.
    size_t mend(const abi::key_request &key, size_t size);

private:
    struct lanes {
        bool has_rocm = false;
        bool has_cma = false;
        bool are_all_nics = true;
    };

    lanes lanes_of(void *endpoint) const;

    decltype(&::ucp_ep_query) query_ = nullptr;
    std::once_flag checked_;
    bool finds_endpoints_ = false;
    bool answers_need_keys_ = false;
};

} // namespace rocm_dmabuf::uct::patches
