// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Which GPUs the environment leaves to a ROCr or a HIP that has yet to start.

#include "rocm/runtime/topology.h"

namespace rocm_dmabuf::rocm {

/// Null if there is none.
const char *hip_mask();

/// Each returns the GPUs in the order in which that runtime would number them.
std::vector<kfd_gpu> visible_to_rocr(const std::vector<kfd_gpu> &usable);
std::vector<kfd_gpu> visible_to_hip(const std::vector<kfd_gpu> &usable);

} // namespace rocm_dmabuf::rocm
