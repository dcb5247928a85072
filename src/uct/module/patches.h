// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Everything that reaches into UCX beyond registering a component.
// docs/ucx-internals.md says why each is needed. None is ever undone.

#include "nic/extent.h"
#include "nic/router.h"
#include "rocm/hooks/hooks.h"
#include "uct/module/settings.h"
#include "util/shared_library.h"

namespace rocm_dmabuf::uct::patches {

/// Makes ROCr's allocation calls report to the tracker, once there is one.
void hook_rocr(rocm::api &hsa, rocm::tracker_source *memory,
               hook_method method);

/// The two feed UCX's memory-type and registration caches from `memory`.
void install_memory_events();
void raise_memory_events(rocm::tracker &memory);

/// Makes a component of UCX's own ROCm module report no memory domain.
/// https://github.com/openucx/ucx/blob/v1.22.0/src/uct/rocm/base/rocm_base.c#L372
void supersede_component(const char *name);
ucs_status_t report_no_domain(abi::component *component,
                              uct_md_resource_desc_t **list,
                              unsigned *count) noexcept;

/// Keeps that module's hooks in ROCr, which would repeat our events, from
/// being installed. Hooks that are in place already stay.
void supersede_event_installer();

/// Takes a component's settings out of the list that `ucx_info -c` prints,
/// where they would stand beside ours of the same names.
void unlist_in_tree_settings(const char *name);

/// Passes the GPU registrations of UCX's RDMA domains through a router,
/// and keeps them in the plugin's table.
void route_nic_domains();

/// Registers what those NICs have postponed of a range that the application
/// maps, so that nothing can fail after ucp_mem_map. May throw.
ucs_status_t register_postponed(const nic::router &nics, nic::extent wanted);

/// Each returns null unless that is an RDMA domain that has been passed to a
/// router.
const nic::routed_nic *nic_behind(const abi::md *domain);
nic::router *router_behind(const abi::md *domain);

/// Lets the RDMA transports use a key that points to a table of keys.
void read_key_tables();

/// From now on, their operations are split where a piece ends.
void split_operations();

/// The name of a transport on that domain whose operations are not split, if
/// there is one.
std::string transport_that_cannot_split(abi::md *domain);

/// Applies the next one to a loaded UCP. Returns whether keys can be hidden.
bool patch_ucp_keys(span_mode mode);

/// Lets UCP unpack a hidden key, as far as the mode asks, and readies the next
/// one. Returns whether that will hide keys.
bool prepare_ucp_keys(const shared_library &ucp, span_mode mode);

/// Makes UCP's keys for GPU memory good for a peer that lacks the plugin. It
/// must precede the first such key, and may be repeated. May throw.
void hide_keys_from_now();

/// Tells it that wire-up has seen another worker with rocm_copy.
void note_rocm_peer();

/// Applies the next two to a loaded UCP, with or without a GPU.
void patch_ucp_queries();

/// Lets the plugin tell UCP's questions about components and domains from
/// anybody else's, and answer to rocm_cpy in UCX_ALLOC_PRIO.
void watch_queries(const shared_library &ucp);
bool ucp_is_asking();
/// Lets UCP send an atomic operation on GPU memory to its target, if no NIC can
/// apply it.
void send_atomics_as_messages(const shared_library &ucp);

/// Hides keys and applies the next one, which a process without GPU memory is
/// spared.
void patch_ucp_for_gpu_memory();
/// Makes UCP choose a protocol that suits every element of an iov.
void judge_whole_iovs(const shared_library &ucp);

/// Applies the next one to a loaded UCP.
void patch_ucp_ratings();
/// Makes UCP rate its lanes so that GPU memory takes the nearest NIC.
void rate_lanes(const shared_library &ucp);

/// For each domain whose attributes UCP has just copied.
void note_claims(const abi::md *domain, abi::md_attr *attr);
/// Shows UCP's wire-up what UCX claims for those NICs, even if they have no
/// path. It is called when a worker is made.
void restore_claims(const nic::router &nics);
/// For a domain that is closing.
void forget_claims(const abi::md *domain);

/// Makes the atomic operations that UCP does in software work on GPU memory,
/// for the workers that have yet to set their handlers.
void serve_atomics(const shared_library &ucp);

} // namespace rocm_dmabuf::uct::patches
