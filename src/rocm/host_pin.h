// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/allocation.h"
#include "rocm/handles.h"
#include "util/mutex.h"

#include <atomic>
#include <memory>

namespace rocm_dmabuf::rocm {

/// Host memory that the GPUs can reach while this lives.
class host_pin {
public:
    /// Returns null if ROCr refuses.
    static std::shared_ptr<const host_pin> lock(const api &hsa, uintptr_t base,
                                                size_t size);

    host_pin(const host_pin &) = delete;
    ~host_pin();

    uintptr_t gpu_address(uintptr_t host_address) const
    {
        return host_address + displacement_;
    }

private:
    explicit host_pin(uintptr_t page);

    uintptr_t start_ = 0; ///< 0 if the page has no address left for us
    host_lock lock_;
    uintptr_t displacement_ = 0;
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
    std::shared_ptr<const host_pin> pin(const api &hsa);

private:
    uintptr_t base_;
    size_t size_;
    ranked_mutex mutex_{lock_rank::host_region};
    std::atomic<bool> pinned_{false};
    std::shared_ptr<const host_pin> pin_;
};

} // namespace rocm_dmabuf::rocm
