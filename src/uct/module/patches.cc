// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Every change that the plugin makes to a running UCX or ROCr.
// docs/maintainers/patches.md says for each what change in UCX would make it
// needless.

#include "uct/module/patches.h"

#include "uct/ib/domains.h"
#include "uct/ib/interfaces.h"
#include "uct/module/in_tree_module.h"
#include "uct/module/memory_events.h"
#include "uct/module/patching.h"
#include "uct/ucp/library.h"
#include "uct/ucp/patches.h"

namespace rocm_dmabuf::uct {

const std::vector<patch_row> &patch_table()
{
    constexpr auto core = patch_row::role::core;
    constexpr auto optional = patch_row::role::optional;
    constexpr auto all_nodes = patch_row::nodes::all;
    constexpr auto gpu_nodes = patch_row::nodes::with_gpu;
    constexpr auto at_load = patch_row::moment::at_load;
    constexpr auto at_rocr_start = patch_row::moment::at_rocr_start;
    constexpr auto at_gpu_memory = patch_row::moment::at_gpu_memory;
    constexpr uint32_t alone = 0;

    // clang-format off
    static const auto *const rows = new std::vector<patch_row>{
        // Each ROCr is checked as it starts, since it may be loaded later.
        {patch::rocr_hooks, "rocr_hooks",
         "the plugin sees each allocation and each free",
         core, gpu_nodes, alone,
         nullptr, at_rocr_start, watch_rocr},

        {patch::memory_events, "memory_events",
         "UCX's caches learn of GPU memory, and forget what is freed",
         core, gpu_nodes, alone,
         nullptr, at_load, install_memory_events},

        {patch::in_tree_module, "in_tree_module",
         "UCX's own ROCm module neither starts ROCr nor copies",
         core, all_nodes, alone,
         find_in_tree_module, at_load, supersede_components},

        {patch::nic_domains, "nic_domains",
         "each NIC claims only the path that it has",
         core, gpu_nodes, alone,
         [] { ib::component(); }, at_load, ib::wrap_domains},

        {patch::nic_handles, "nic_handles",
         "NICs register GPU memory, and a free ends their keys",
         core, gpu_nodes, bit_of(patch::nic_domains),
         ib::check_handles, at_gpu_memory, nullptr},

        {patch::atomic_handler, "atomic_handler",
         "a peer's atomic operation reaches GPU memory",
         core, gpu_nodes, alone,
         ucp::check_atomic_handler, at_load, ucp::replace_atomic_handler},

        {patch::atomic_protocols, "atomic_protocols",
         "atomic operations on staged memory work without UCX_ATOMIC_MODE=cpu",
         core, all_nodes, alone,
         ucp::check_atomic_protocols, at_load, ucp::wrap_atomic_protocols},

        {patch::spans, "spans",
         "a range of several buffers crosses a NIC with no copy",
         optional, all_nodes, alone,
         ib::check_spans, at_load, ib::wrap_interfaces},

        {patch::ucp_queries, "ucp_queries",
         "only UCP is shown what is meant for it, and UCX_ALLOC_PRIO takes rocm_cpy",
         optional, all_nodes, alone,
         ucp::check_queries, at_load, ucp::redirect_queries},

        // Only the source of a release shows which copy its wire-up reads.
        {patch::wire_up, "wire_up",
         "NICs with a path stay zero-copy beside one that has none",
         optional, gpu_nodes, bit_of(patch::ucp_queries),
         ucp::require_tested_release, at_load, nullptr},

        {patch::reveal_keys, "reveal_keys",
         "a peer's range of several buffers is reached with no copy",
         optional, all_nodes, bit_of(patch::spans),
         ucp::check_key_unpacking, at_load, ucp::redirect_key_unpacking},

        {patch::hide_keys, "hide_keys",
         "a range of several buffers is zero-copy even if some peers lack the plugin",
         optional, gpu_nodes, bit_of(patch::reveal_keys),
         ucp::check_key_hiding, at_gpu_memory, ucp::redirect_key_packing},

        {patch::rendezvous_keys, "rendezvous_keys",
         "a peer with no ROCm transport receives staged GPU memory",
         optional, gpu_nodes, alone,
         ucp::check_rendezvous_keys, at_gpu_memory, ucp::redirect_key_packing},

        {patch::mixed_iov, "mixed_iov",
         "an iov may mix host memory and kinds of GPU memory",
         optional, gpu_nodes, alone,
         ucp::check_iov_start, at_gpu_memory, ucp::redirect_iov_start},

        {patch::estimates, "estimates",
         "UCP does not prefer staging or eager messages to zero-copy",
         optional, gpu_nodes, alone,
         ucp::check_estimates, at_load, ucp::redirect_estimates},

        {patch::lane_ratings, "lane_ratings",
         "each GPU takes its nearest NIC, and large blocking sends are zero-copy",
         optional, gpu_nodes, bit_of(patch::estimates),
         ucp::check_lane_ratings, at_load, ucp::redirect_lane_ratings},
    };
    // clang-format on
    return *rows;
}

} // namespace rocm_dmabuf::uct
