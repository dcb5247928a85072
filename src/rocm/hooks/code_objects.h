// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/runtime/api.h"

#include <cstdint>
#include <vector>

namespace rocm_dmabuf::rocm {

/// Where each code object of a program lies. Its __device__ variables are in
/// the same allocation.
std::vector<uintptr_t> load_addresses(const api &hsa, hsa_executable_t program);

} // namespace rocm_dmabuf::rocm
