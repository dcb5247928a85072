// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/allocation.h"
#include "rocm/memory/reservation.h"
#include "util/unique_fd.h"

#include <array>
#include <memory>
#include <optional>
#include <vector>

namespace rocm_dmabuf::rocm {

/// amdgpu-dkms's name for a shared buffer. It is all zeros if there is none.
using ipc_handle = std::array<uint32_t, 4>;

struct dmabuf_info {
    size_t size;
    uint32_t kfd_id; ///< of the GPU that holds it
};

/// Throws on failure.
dmabuf_info describe_dmabuf(int dmabuf);

/// Memory that KFD has mapped for some GPUs, at an address of our choice. The
/// driver is called without ROCr, whose own calls leave traces: see
/// docs/maintainers/protocols.md. Each constructor throws on failure.
class kfd_mapping {
public:
    /// A peer's buffer. Without a `handle`, this shares the owner's entry in
    /// KFD's table: see export_check.h.
    kfd_mapping(const gpu_list &accessors, int dmabuf, const dmabuf_info &info,
                const ipc_handle &handle);
    /// Whole pages of the application's host memory.
    kfd_mapping(const gpu_list &accessors, uintptr_t pages, size_t size);
    /// A new page of host memory.
    explicit kfd_mapping(const gpu_list &accessors);
    kfd_mapping(const kfd_mapping &) = delete;
    ~kfd_mapping();

    uintptr_t base() const { return addresses_.base(); }

    /// Returns when those GPUs see every earlier change of their page tables,
    /// which KFD makes sure of after each request to map.
    bool publish_page_tables() const noexcept;

private:
    kfd_mapping(size_t size, const gpu_list &accessors);
    void allocate(uint32_t flags, uintptr_t pages);
    void map(const char *failure);

    const std::shared_ptr<const unique_fd> kfd_;
    reservation addresses_;
    std::vector<uint32_t> gpu_ids_;
    uint32_t mapped_gpus_ = 0;
    std::optional<uint64_t> handle_;
};

} // namespace rocm_dmabuf::rocm
