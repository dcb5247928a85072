// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/hooks/hooks.h"

namespace rocm_dmabuf::rocm {

/// Makes a function jump to another. Returns whether it could.
using divert_function = bool(void *function, void *replacement);

/// Puts hooks in front of the tables that ROCr's exported functions jump
/// through, which catches every caller. Returns false, having changed nothing,
/// if this build of ROCr is not laid out as expected.
bool patch_dispatch_tables(const api &hsa, const std::vector<hook> &hooks,
                           divert_function *divert);

} // namespace rocm_dmabuf::rocm
