// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/tracker.h"

#include <optional>
#include <vector>

namespace rocm_dmabuf::rocm {

/// A function of ours that is to be called in place of one of ROCr's.
struct hook {
    enum table_type { core_table, amd_table };

    const char *name;
    void *replacement;
    void **next; ///< the entry of our api through which it calls on
    table_type table;
    /// In that table of ROCr's. Nothing if our headers may lack the function.
    std::optional<size_t> offset;
};

/// Called before each hooked call, until it returns a tracker.
using tracker_source = tracker *() noexcept;

/// The hooks that keep that tracker up to date, for someone to install. A
/// process has one set of them.
std::vector<hook> make_hooks(api &hsa, tracker_source *source);

} // namespace rocm_dmabuf::rocm
