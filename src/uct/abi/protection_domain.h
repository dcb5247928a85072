// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "uct/abi/declarations.h"

#include <infiniband/verbs.h>

#include <optional>
#include <string>

namespace rocm_dmabuf::uct::abi {

/// The one inside an RDMA domain of UCX, with the libibverbs that has made it.
/// UCX itself registers nothing read-only, or at an address of our choice.
struct protection_domain {
    ibv_pd *pd = nullptr;
    decltype(&::ibv_reg_mr_iova) register_at = nullptr;
    decltype(&::ibv_dereg_mr) deregister = nullptr;
};

/// Null unless it is where it has been from 1.16 on, and is that device's.
ibv_pd *find_pd(const md &domain, const std::string &device);

/// Nothing if a part is missing. The domain must still have its own operations.
std::optional<protection_domain>
protection_domain_of(const md &domain, const std::string &device);

} // namespace rocm_dmabuf::uct::abi
