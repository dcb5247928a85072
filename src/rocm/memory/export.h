// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/kfd_mapping.h"
#include "rocm/memory/tracker.h"
#include "util/unique_fd.h"

namespace rocm_dmabuf::rocm {

/// A descriptor of a whole buffer object. It keeps the memory alive.
struct dmabuf {
    unique_fd fd;
    uint64_t offset = 0; ///< of the allocation's base
};

/// Attached memory is not: ROCr crashes if asked to export it.
inline bool is_exportable(const allocation &memory)
{
    return memory.kind != memory_kind::attached;
}

/// Returns a fresh, close-on-exec descriptor, or throws.
dmabuf export_dmabuf(tracker &known, const allocation &memory);

/// For the whole buffer object. Only amdgpu-dkms has one, for pool memory.
ipc_handle export_ipc_handle(const api &hsa, const allocation &memory);

} // namespace rocm_dmabuf::rocm
