// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <ucs/memory/memory_type.h>
#include <uct/api/uct.h>

#include <array>

namespace rocm_dmabuf::uct::ucp {

/// The endpoints of one interface through which UCP stages GPU memory. It sends
/// their data on whatever their status.
/// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/rndv/rndv_mtype.inl#L130
class staging_endpoints {
public:
    explicit staging_endpoints(const uct_iface_params_t &params);

    /// Whether UCP has opened the interface, and no other user of UCT.
    bool belong_to_ucp() const { return belong_to_ucp_; }

    /// Has UCP stage a word, and sees which endpoint it takes. It must be
    /// called from inside an operation, when the worker is whole and locked.
    void find(uct_iface_h iface);

    /// Until they are found, any endpoint of UCP's may be one.
    bool may_include(const uct_ep *ep) const;

private:
    bool belong_to_ucp_ = false;
    void *worker_ = nullptr;
    void (*stage_)(void *worker, void *to, const void *from, size_t length,
                   ucs_memory_type_t type) = nullptr;
    /// For ROCm memory and for managed memory.
    std::array<const uct_ep *, 2> found_{};
};

} // namespace rocm_dmabuf::uct::ucp
