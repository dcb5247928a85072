// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Stands in front of UCX's RDMA domains. A registration of GPU memory comes in
// here, and goes on through handles.h, range.h and piece.h.

#include "nic/router.h"
#include "uct/abi/declarations.h"

namespace rocm_dmabuf::uct::ib {

/// Throws `no_device` if UCX has no RDMA module.
abi::component &component();

/// Gives each domain that opens from now on to its context's router.
void wrap_domains();

/// Throws unless UCX's memory handles start as ours do.
void check_handles();

/// Each returns null unless that is an RDMA domain that has a router.
const nic::routed_nic *nic_behind(const abi::md *domain);
nic::router *router_behind(const abi::md *domain);

/// For such a domain. It expires when the domain closes.
std::weak_ptr<const nic::router> router_while_open(abi::md *domain);

} // namespace rocm_dmabuf::uct::ib
