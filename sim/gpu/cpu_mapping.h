// SPDX-License-Identifier: BSD-3-Clause
// The CPU's mappings of buffers.
//
// The library does not export mmap: Open MPI would overwrite that function, and
// UCX's relocation hooks would bypass it. Instead, ROCr's own imports of mmap
// are pointed at the simulator, which passes every call on to the C library
// and so to those hooks.
#pragma once

#include "sim/gpu/buffer.h"

namespace rocm_dmabuf::sim {

/// Looks for the imports in the libraries that are loaded now.
void find_runtime_mmap_calls();

/// Points them at the simulator. Call it whenever ROCr enters the driver,
/// since UCX redirects them again after each dlopen().
void capture_runtime_mmap_calls();

/// Behaves as mmap() does.
void *map_buffer(const buffer &memory, void *address, size_t size,
                 int protection, int flags);

} // namespace rocm_dmabuf::sim
