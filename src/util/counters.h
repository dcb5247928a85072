// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace rocm_dmabuf {

enum class counter {
    exports,
    registrations_dmabuf,
    registrations_peermem,
    fallbacks_export_failed,
    fallbacks_no_descriptors,
    fallbacks_nic_refused,
    fallbacks_no_dmabuf,
    fallbacks_several_buffers,
    staged_bytes,
    ipc_bytes,
    ipc_imports,
    ipc_mapped_bytes,
    ipc_refusals,
    engine_commands,
    copies_repeated,
    registrations_revoked,
    gpu_atomics,
    engine_submissions,
    batches_refused,
    ipc_unreachable_peers,
};

/// As users see them, in the order of `counter`.
inline constexpr std::array counter_names{
    "exports",
    "registrations_dmabuf",
    "registrations_peermem",
    "fallbacks_export_failed",
    "fallbacks_no_descriptors",
    "fallbacks_nic_refused",
    "fallbacks_no_dmabuf",
    "fallbacks_several_buffers",
    "staged_bytes",
    "ipc_bytes",
    "ipc_imports",
    "ipc_mapped_bytes",
    "ipc_refusals",
    "engine_commands",
    "copies_repeated",
    "registrations_revoked",
    "gpu_atomics",
    "engine_submissions",
    "batches_refused",
    "ipc_unreachable_peers",
};
static_assert(counter_names.size() ==
              static_cast<size_t>(counter::ipc_unreachable_peers) + 1);

/// Totals for the whole process.
inline std::array<std::atomic<uint64_t>, counter_names.size()> counter_values;

/// Returns the value before.
inline uint64_t count(counter which, int64_t amount = 1)
{
    return counter_values[static_cast<size_t>(which)].fetch_add(
        amount, std::memory_order_relaxed);
}

} // namespace rocm_dmabuf
