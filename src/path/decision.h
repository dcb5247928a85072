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

struct decision {
    route chosen = route::staging;
    std::string reason;  ///< One line: the deciding evidence.
    std::string warning; ///< Set for staging, and for `yes` against the kernel.
    std::string remedy;  ///< How to get a better path, if there is one.
};

/// Whether choose() picks dma-buf. This never depends on `facts.peermem`.
bool dmabuf_wins(mode wanted, const evidence &facts);

/// Picks the path to one NIC. A pure function.
decision choose(mode wanted, const evidence &facts);

} // namespace rocm_dmabuf::path
