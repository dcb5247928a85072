// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <atomic>
#include <cstdint>

namespace rocm_dmabuf::uct {

/// The rows of the table in module/patches.cc.
enum class patch {
    rocr_hooks,
    memory_events,
    in_tree_module,
    nic_domains,
    nic_handles,
    atomic_handler,
    atomic_protocols,
    spans,
    ucp_queries,
    wire_up,
    reveal_keys,
    hide_keys,
    rendezvous_keys,
    mixed_iov,
    estimates,
    lane_ratings,
};

constexpr uint32_t bit_of(patch which)
{
    return 1U << static_cast<unsigned>(which);
}

/// Only the table writes it.
inline std::atomic<uint32_t> usable_patches{0};

/// Whether it is installed, or will be before there is any GPU memory.
inline bool has_patch(patch which)
{
    return (usable_patches & bit_of(which)) != 0;
}

} // namespace rocm_dmabuf::uct
