// SPDX-License-Identifier: BSD-3-Clause
// Counting and failing ROCr's functions. ROCr offers its API table to the
// simulator as to a profiler, which catches callers that use dlsym() too.
#pragma once

#include <hsa/hsa.h>

namespace rocm_dmabuf::sim {

/// What a function of ROCr returns for an injected errno value.
hsa_status_t status_for(int error);

/// Wraps the functions that are traced or have a fault armed, and no others,
/// so that benchmarks do not pay for it. Does nothing before hsa_init().
void wrap_rocr_functions();

} // namespace rocm_dmabuf::sim
