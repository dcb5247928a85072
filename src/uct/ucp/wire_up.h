// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/router.h"
#include "uct/abi/declarations.h"

namespace rocm_dmabuf::uct::ucp {

/// For each domain whose attributes UCP has just copied.
void note_claims(abi::md *domain, abi::md_attr *attr);

/// Shows UCP's wire-up what UCX claims for those NICs, even if they have no
/// path. It is called when a worker is made.
void restore_claims(const nic::router &nics);

} // namespace rocm_dmabuf::uct::ucp
