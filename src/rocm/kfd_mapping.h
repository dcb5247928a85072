// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/allocation.h"
#include "util/unique_fd.h"

#include <memory>
#include <optional>
#include <vector>

namespace rocm_dmabuf::rocm {

/// A dma-buf that KFD has mapped for some GPUs. These are the driver calls of
/// an interop mapping, made without ROCr: hsa_amd_interop_unmap_buffer leaves a
/// record that shadows whatever is allocated at the address next.
class kfd_mapping {
public:
    /// Throws on failure.
    kfd_mapping(int dmabuf, const std::vector<const gpu *> &accessors);
    kfd_mapping(const kfd_mapping &) = delete;
    ~kfd_mapping() { release(); }

    uintptr_t base() const { return base_; }
    size_t size() const { return size_; }

private:
    void map(int dmabuf);
    void release() noexcept;

    const std::shared_ptr<const unique_fd> kfd_;
    std::vector<uint32_t> gpu_ids_;
    uint32_t mapped_gpus_ = 0;
    void *reservation_ = nullptr;
    uintptr_t base_ = 0;
    size_t size_ = 0;
    std::optional<uint64_t> handle_;
};

} // namespace rocm_dmabuf::rocm
