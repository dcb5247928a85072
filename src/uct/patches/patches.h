// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Everything that reaches into UCX beyond registering a component.
// docs/ucx-internals.md says why each is needed. None is ever undone.

#include "nic/router.h"
#include "rocm/tracker.h"
#include "uct/settings.h"
#include "util/shared_library.h"

namespace rocm_dmabuf::uct::patches {

/// Makes ROCr's allocation calls report to `memory`.
void hook_rocr(rocm::api &hsa, rocm::tracker &memory, hook_method method);

/// Feeds UCX's memory-type and registration caches from `memory`.
void raise_memory_events(rocm::tracker &memory);

/// Makes a component of UCX's own ROCm module report no memory domain.
/// https://github.com/openucx/ucx/blob/v1.22.0/src/uct/rocm/base/rocm_base.c#L372
void supersede_component(const char *name);

/// Keeps that module's hooks in ROCr, which would repeat our events, from
/// being installed. Hooks that are in place already stay.
void supersede_event_installer();

/// Takes that module's settings out of the list that `ucx_info -c` prints,
/// where they would stand beside ours of the same names.
void unlist_in_tree_settings();

/// Passes the GPU registrations of UCX's RDMA domains through a router,
/// and keeps them in the plugin's table.
void route_nic_domains();

/// Null unless that is an RDMA domain that has been passed to a router.
const nic::routed_nic *nic_behind(const abi::md *domain);

/// Applies the next two to a loaded UCP, where they are needed.
void patch_ucp();

/// Makes UCP rate its lanes so that GPU memory takes the nearest NIC.
void rate_lanes(const shared_library &ucp);

/// Shows UCP's wire-up what UCX claims for a NIC, even if it has no path.
void restore_claims_for_wire_up(const shared_library &ucp);

/// Makes the atomic operations that UCP does in software work on GPU memory,
/// for the workers that have yet to set their handlers.
void serve_atomics(const shared_library &ucp);

} // namespace rocm_dmabuf::uct::patches
