// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Addresses that the GPUs use and the CPU must not. The two share one space.

#include <cstddef>
#include <cstdint>

namespace rocm_dmabuf::rocm {

/// Keeps a range free for a mapping of our own.
class reservation {
public:
    /// Throws on failure.
    explicit reservation(size_t size);
    reservation(const reservation &) = delete;
    ~reservation();

    uintptr_t base() const { return base_; }
    size_t size() const { return size_; }
    /// For addresses that a GPU may still have.
    void keep_for_good() { area_ = nullptr; }

private:
    const size_t size_;
    void *area_;
    uintptr_t base_;
};

/// Makes the CPU fault on a new VMM mapping. ROCr 6.1 and 6.3 leave ordinary
/// host pages there, until the application gives the CPU access.
/// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/runtime.cpp#L2964
void hide_host_pages(uintptr_t base, size_t size) noexcept;

/// Ends the CPU's mapping in a reservation, in a way that UCX's caches hear of.
void close_to_cpu(uintptr_t base, size_t size) noexcept;

/// ROCr unmaps what the CPU had access to altogether. Other memory could then
/// come to lie there, behind the next VMM mapping.
void reserve_again(uintptr_t base, size_t size) noexcept;

} // namespace rocm_dmabuf::rocm
