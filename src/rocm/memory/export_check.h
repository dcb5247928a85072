// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// KFD exports a buffer by its number in a table that all processes of a GPU
// share. Its import of a dma-buf takes the owner's number, and both delete it
// when they let go. The second deletes whichever buffer has that number by
// then, whose first export fails or gives yet another buffer. Later exports
// repeat the first. See kfd_mem_export_dmabuf() in amdgpu_amdkfd_gpuvm.c.

#include "rocm/memory/allocation.h"

#include <atomic>

namespace rocm_dmabuf::rocm {

/// Says that buffers may be exported for as long as it lives.
class export_demand {
public:
    export_demand() { ++living_; }
    export_demand(const export_demand &) = delete;
    ~export_demand() { --living_; }

    static bool exists() { return living_ != 0; }

private:
    static inline std::atomic<size_t> living_{0};
};

/// Given a demand, each makes the first export of a new buffer at once, while
/// its number is still its own. If that fails, so will a later one, with a
/// message.
void settle_export(const api &hsa, const allocation &pool_memory) noexcept;
/// Needs vmm_lock. ROCr maps a handle through that same dma-buf, so a mapping
/// and its export cannot differ.
void settle_export(const api &hsa, hsa_amd_vmem_alloc_handle_t handle) noexcept;

/// Whether the kernel shows that the dma-buf holds some other buffer at that
/// offset than the one that lies at `address`.
bool is_another_buffer(int dmabuf, uint64_t offset, uintptr_t address);

} // namespace rocm_dmabuf::rocm
