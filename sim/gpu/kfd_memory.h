// SPDX-License-Identifier: BSD-3-Clause
// The KFD ioctls that deal with memory. Each returns 0 or an errno value.
#pragma once

#include "sim/gpu/kfd_abi.h"

namespace rocm_dmabuf::sim::kfd {

std::optional<int> agent_of(uint32_t gpu_id);

int available_memory(available_memory_args &args);
int allocate(kfd_ioctl_alloc_memory_of_gpu_args &args);
int release(kfd_ioctl_free_memory_of_gpu_args &args);
int map(kfd_ioctl_map_memory_to_gpu_args &args);
int unmap(kfd_ioctl_unmap_memory_from_gpu_args &args);

int export_dmabuf(export_dmabuf_args &args);
int describe_dmabuf(kfd_ioctl_get_dmabuf_info_args &args);
int import_dmabuf(kfd_ioctl_import_dmabuf_args &args);
int ipc_export(ipc_export_args &args);
int ipc_import(ipc_import_args &args);

} // namespace rocm_dmabuf::sim::kfd
