// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/allocation.h"

#include <memory>

namespace rocm_dmabuf::rocm {

/// A copy can safely be made again, so one that fails is tried this often.
inline constexpr unsigned copy_attempts = 8;

/// How a copy uses a bounce buffer, for an end that its GPU cannot reach.
enum class staging : uint8_t {
    none,
    from_host,    ///< the CPU fills the buffer, and an engine empties it
    to_host,      ///< the other way round
    between_gpus, ///< an engine of each GPU
};

/// One asynchronous copy by ROCr.
struct copy_command {
    uintptr_t to = 0;
    uintptr_t from = 0;
    size_t length = 0;
    /// ROCr runs the copy on `from_agent`, if that is a GPU.
    hsa_agent_t to_agent{};
    hsa_agent_t from_agent{};
    /// The allocations at the two ends; 0 for host memory.
    uint64_t to_id = 0;
    uint64_t from_id = 0;
    /// Mappings and pins that must outlive the copy.
    std::shared_ptr<const void> to_keepalive;
    std::shared_ptr<const void> from_keepalive;
    /// Tells the owner of `to` that bytes may still arrive.
    std::shared_ptr<const void> write_claim;
    /// ROCr must not look the two addresses up, as it does if both agents are
    /// the same GPU.
    bool without_queries = false;
    /// See gpu::first_engine_only_reads_host.
    bool avoids_first_engine = false;
    staging staged = staging::none;

    bool has_route_of(const copy_command &other) const
    {
        return to_agent.handle == other.to_agent.handle &&
               from_agent.handle == other.from_agent.handle &&
               without_queries == other.without_queries &&
               staged == other.staged;
    }
};

} // namespace rocm_dmabuf::rocm
