// SPDX-License-Identifier: BSD-3-Clause
// KFD's shared virtual memory: attributes of the application's own pages.
// Nothing migrates, and a range outlives munmap().
#pragma once

#include "sim/gpu/kfd_abi.h"

namespace rocm_dmabuf::sim::kfd {

/// svm_ioctl(). Returns 0 or an errno value.
int svm(kfd_ioctl_svm_args &args);

/// Whether any page of the range has been given attributes.
bool has_svm_range(uint64_t address, uint64_t size);

bool pages_exist(uint64_t address, uint64_t size);

} // namespace rocm_dmabuf::sim::kfd
