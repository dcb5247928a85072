// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/allocation.h"
#include "rocm/runtime/handles.h"

#include <optional>

namespace rocm_dmabuf::rocm {

bool is_vmm_mapped(const runtime &rocm, uintptr_t address);

/// ROCr's own, uncached word on an address. It takes ROCr's global lock.
/// Nothing for a VMM mapping, since ROCr 1.21 crashes if that is an import.
std::optional<hsa_amd_pointer_info_t> info_outside_vmm(const runtime &rocm,
                                                       uintptr_t address);

/// Asks ROCr what holds an address. Returns nothing for ordinary, pinned and
/// managed host memory, freed memory, and holes in a reservation.
std::optional<allocation> classify(const runtime &rocm, uintptr_t address);

/// Whether nothing is mapped at an address of a VMM reservation, although the
/// CPU can use it: ROCr 6.1 and 6.3 put host pages there.
bool is_backed_hole(const runtime &rocm, uintptr_t address);

/// Throws unless the CPU can use the start of a range as host memory.
void require_host_memory(const runtime &rocm, uintptr_t address, size_t length);

/// Describes a VMM mapping of `handle`. Needs vmm_lock.
allocation describe_mapping(const runtime &rocm, uintptr_t base, size_t size,
                            hsa_amd_vmem_alloc_handle_t handle);

/// Whether it is an import of which ROCr knows only the descriptor, as
/// from 1.21 on. Needs vmm_lock.
bool is_opaque_import(const api &hsa, hsa_amd_vmem_alloc_handle_t handle);

/// The handle that is mapped at exactly `base`, if any. Needs vmm_lock.
vmm_handle retain_mapping(const api &hsa, uintptr_t base);

} // namespace rocm_dmabuf::rocm
