// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "uct/patches/nic_pieces.h"

namespace rocm_dmabuf::uct::patches {

/// The memory handles of one of UCX's RDMA domains. For GPU memory, UCP gets a
/// handle of ours that lists the registrations of its pieces, so that a free
/// can end one while UCP keeps the handle. Other handles pass through.
/// Thread-safe.
class nic_handles {
public:
    nic_handles(const nic_domain &domain, const uct_md_attr_t &claims,
                nic::registration_table &table, bool keeps_idle);

    ucs_status_t register_range(const rocm::coverage &range, nic::extent wanted,
                                const abi::reg_params &params, uct_mem_h &memh);

    ucs_status_t deregister(const abi::dereg_params &params);
    /// Takes no lock, and leaves the parent's GPU registrations as they are.
    ucs_status_t deregister_in_child(const abi::dereg_params &params) const;
    ucs_status_t pack(uct_mem_h memh, void *address, size_t length,
                      const abi::pack_params &params, void *key);

private:
    struct handle;

    ucs_status_t pack_piece(handle &owned, size_t index,
                            const abi::pack_params &params, void *key,
                            nic::extent &covered);
    ucs_status_t pack_table(handle &owned, size_t first, size_t count,
                            const abi::pack_params &params, void *key);

    const nic_domain domain_;
    const bool can_invalidate_;
    nic_pieces pieces_;
};

} // namespace rocm_dmabuf::uct::patches
