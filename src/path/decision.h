// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "path/evidence.h"

#include <string>

namespace rocm_dmabuf::path {

/// The values of UCX_ROCM_COPY_DMABUF.
enum class mode { try_first, yes, no };

/// How a NIC reaches GPU memory, best first.
enum class route { dmabuf, peermem, staging };

/// "try", "yes" or "no".
const char *name_of(mode value);

/// "dma-buf", "peermem" or "staging".
const char *name_of(route value);

/// What can keep a NIC from the path that choose() gives it.
inline constexpr const char *ucx_forbids_gpu_direct =
    "UCX_IB_GPU_DIRECT_RDMA=no";
inline constexpr const char *ucx_lacks_dmabuf =
    "this UCX was built without dma-buf support";

/// Stands between a NIC's name and its path, in the line that a job logs.
inline constexpr const char *announcement = " reaches GPU memory through ";

struct decision {
    route chosen = route::staging;
    std::string reason;  ///< One line: the deciding evidence.
    std::string warning; ///< Set for staging, and for `yes` against the kernel.
    std::string remedy;  ///< How to get a better path, if there is one.
    /// Peermem was only preferred, so dma-buf serves what peermem cannot.
    bool dmabuf_stands_in = false;
    /// It rests on peermem, which cannot be tried until ROCr has started.
    bool is_provisional = false;
    /// Warnings for the first registration by that path, if it costs VRAM.
    std::string dmabuf_cost;
    std::string peermem_cost;

    /// The one of the two that goes with the chosen path.
    const std::string &cost() const
    {
        return chosen == route::dmabuf ? dmabuf_cost : peermem_cost;
    }

    bool uses_dmabuf() const
    {
        return chosen == route::dmabuf || dmabuf_stands_in;
    }
};

/// Whether choose() picks dma-buf whatever `facts.peermem` is.
bool dmabuf_wins(mode wanted, const evidence &facts);

/// Picks the path to one NIC. A pure function.
decision choose(mode wanted, const evidence &facts);

} // namespace rocm_dmabuf::path
