// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/allocation.h"

namespace rocm_dmabuf::rocm {

/// Whether the CPU can load from an address, found without faulting.
bool cpu_can_read(uintptr_t address);

/// Copies through the BAR, and returns once the GPU can see the bytes.
void write_vram(const gpu &owner, void *to, const void *from, size_t length);
void read_vram(void *to, const void *from, size_t length);

} // namespace rocm_dmabuf::rocm
