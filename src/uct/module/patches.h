// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "uct/base/patch.h"

#include <string>
#include <vector>

namespace rocm_dmabuf::uct {

/// One change to the running UCX or ROCr. None is ever undone.
struct patch_row {
    enum class role {
        core, ///< right bytes depend on it, so no setting turns it off
        optional,
    };
    enum class nodes { all, with_gpu };
    enum class moment {
        at_load,
        at_rocr_start, ///< `install` only has ROCr report its start
        at_gpu_memory, ///< a process without any is spared it
    };

    patch id;
    const char *name;
    const char *buys;
    role kind;
    nodes where;
    uint32_t needs; ///< bits of earlier rows
    /// Runs at load, and changes nothing. It throws why the patch does not fit,
    /// or `no_device` if there is nothing to patch. It is null where the layout
    /// that abi/layout.h observes is all that the patch relies on.
    void (*check)();
    moment when;
    /// Null where the code of a row that it needs asks `has_patch`.
    void (*install)();
};

const std::vector<patch_row> &patch_table();

} // namespace rocm_dmabuf::uct
