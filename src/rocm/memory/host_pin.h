// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/allocation.h"
#include "rocm/memory/kfd_mapping.h"
#include "util/mutex.h"

#include <atomic>
#include <memory>

namespace rocm_dmabuf::rocm {

/// Host memory that the GPUs can reach while this lives, at an address of its
/// own. hsa_amd_memory_lock would change the pages' attributes for good.
class host_pin {
public:
    /// Returns null if the driver refuses.
    static std::shared_ptr<const host_pin> lock(const runtime &rocm,
                                                uintptr_t base, size_t size);

    uintptr_t gpu_address(uintptr_t host_address) const
    {
        return mapping_.base() + (host_address - pages_);
    }

private:
    host_pin(const runtime &rocm, uintptr_t pages, size_t size)
        : pages_(pages), mapping_(rocm.all_gpus(), pages, size)
    {
    }

    const uintptr_t pages_;
    const kfd_mapping mapping_;
};

/// Registered host memory, which is pinned only once a copy needs that.
class host_region {
public:
    host_region(uintptr_t base, size_t size) : base_(base), size_(size) {}

    bool contains(uintptr_t address, size_t length) const
    {
        return address - base_ <= size_ && length <= size_ - (address - base_);
    }

    bool is_pinned() const { return pinned_; }
    /// May return null, as host_pin::lock does. The next call tries again.
    std::shared_ptr<const host_pin> pin(const runtime &rocm);

private:
    uintptr_t base_;
    size_t size_;
    ranked_mutex mutex_{lock_rank::host_region};
    std::atomic<bool> pinned_{false};
    std::shared_ptr<const host_pin> pin_;
};

} // namespace rocm_dmabuf::rocm
