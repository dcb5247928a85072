// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/registration.h"
#include "nic/registration_table.h"
#include "uct/abi/protection_domain.h"

namespace rocm_dmabuf::uct::patches {

/// One of UCX's RDMA domains, with the operations that it came with.
struct nic_domain {
    abi::md *md;
    const abi::md_ops &original;
    nic::router &router;
    const nic::routed_nic &nic;
    nic::registration_table &table;
    const bool has_short_keys; ///< of eight bytes
    /// For tables of keys. A NIC that has none does not split.
    const std::optional<abi::protection_domain> verbs;
    /// A free calls the domain from any thread. It must not meet a call that
    /// uses the same handle, or the domain's list of invalidated keys.
    ranked_mutex mutex{lock_rank::nic_handles};
};

/// Has the domain register a piece by its NIC's path. A dma-buf in `params` is
/// for the piece's start. Throws, or returns a status that UCX has logged.
ucs_status_t register_piece(const nic_domain &domain, const nic::piece &wanted,
                            const abi::reg_params &params, uct_mem_h &made,
                            nic::usage::share &counted);

inline constexpr uint64_t dmabuf_fields =
    abi::reg_field_dmabuf_fd | abi::reg_field_dmabuf_offset;

} // namespace rocm_dmabuf::uct::patches
