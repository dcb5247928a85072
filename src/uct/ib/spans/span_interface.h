// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/copy/copier.h"
#include "uct/abi/adapters.h"
#include "uct/ib/spans/host_buffer.h"

#include <unordered_map>

namespace rocm_dmabuf::uct::spans {

class gate;

/// What the plugin keeps for one interface of an RDMA transport. The interface
/// points to it as to its private operations, of which it starts with a copy.
struct span_interface : abi::internal_ops {
    static span_interface &of(uct_iface_h iface)
    {
        return *static_cast<span_interface *>(static_cast<abi::internal_ops *>(
            reinterpret_cast<abi::base_iface *>(iface)->internal_ops));
    }
    static span_interface &of(uct_ep_h ep) { return of(ep->iface); }

    /// While it is 0, an operation need not look for its endpoint's gate.
    unsigned closed_gates = 0;
    /// UCX's own.
    uct_iface_ops_t real{};
    abi::sgl_op real_put_sgl = nullptr;

    uct_iface_h iface = nullptr;
    uct_iface_attr_t attr{};

    /// Starts above 0, since a fence may have come before we looked.
    uint64_t fences = 1;
    std::unordered_map<uct_ep_h, std::shared_ptr<gate>> gates;
    /// Each is made when it is first needed.
    std::unique_ptr<host_buffer> scratch;
    std::unique_ptr<rocm::copier> copier;
};

/// Puts our operations in place of an interface's own. Another thread may be
/// sending on it.
void take_operations(span_interface &nic);

/// The part of that which concerns order, and not the bytes of a transfer.
void keep_order(uct_iface_ops_t &ops);

template <typename Operation>
void replace(Operation &slot, Operation ours)
{
    __atomic_store_n(&slot, ours, __ATOMIC_RELEASE);
}

/// Gathers a message under more keys, or copies it if it needs too many.
ucs_status_t send_gathered(uct_ep_h ep, uint8_t id, const void *header,
                           unsigned header_length, const uct_iov_t *iov,
                           size_t count, unsigned flags,
                           uct_completion_t *completion);

} // namespace rocm_dmabuf::uct::spans
