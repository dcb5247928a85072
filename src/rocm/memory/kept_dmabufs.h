// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/runtime/api.h"
#include "util/mutex.h"
#include "util/unique_fd.h"

#include <map>
#include <memory>

namespace rocm_dmabuf::rocm {

/// The dma-bufs behind memory that ROCr cannot export again: interop mappings,
/// and imported VMM handles from ROCr 1.21 on. An open descriptor keeps its
/// buffer alive, so each is kept exactly as long as the application holds that
/// buffer, and they take at most an eighth of the open-file limit. Thread-safe.
class kept_dmabufs {
public:
    using handle_type = hsa_amd_vmem_alloc_handle_t;

    // What the hooks report. The caller keeps `fd`.
    void interop_mapped(uintptr_t base, int fd);
    void imported(handle_type handle, int fd);
    void retained(handle_type handle, uintptr_t address);
    void released(handle_type handle);
    void mapped(uintptr_t base, handle_type handle);
    void unmapped(uintptr_t base, size_t size);

    /// A fresh, close-on-exec descriptor for the mapping that starts at `base`.
    /// Not valid if none is kept; throws if there is no room for it.
    unique_fd duplicate(uintptr_t base) const;

private:
    struct kept {
        unique_fd fd;
        uint64_t handle; ///< 0 for an interop mapping
        std::shared_ptr<const void> census;
    };
    using kept_ptr = std::shared_ptr<const kept>;

    kept_ptr keep(int fd, uint64_t handle) const REQUIRES(mutex_);

    mutable ranked_mutex mutex_;
    /// Each kept descriptor shares this, so its use count tells their number.
    const std::shared_ptr<const void> census_ = std::make_shared<char>();
    /// One entry for each reference that the application holds.
    std::multimap<uint64_t, kept_ptr> by_handle_ GUARDED_BY(mutex_);
    std::map<uintptr_t, kept_ptr> by_base_ GUARDED_BY(mutex_);
};

} // namespace rocm_dmabuf::rocm
