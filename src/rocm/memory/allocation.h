// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/runtime/runtime.h"

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace rocm_dmabuf::rocm {

inline constexpr size_t page_size = 4096;

constexpr uintptr_t page_floor(uintptr_t value)
{
    return value & ~(page_size - 1);
}

constexpr uintptr_t page_ceil(uintptr_t value)
{
    return page_floor(value + page_size - 1);
}

inline uintptr_t address_of(const void *pointer)
{
    return reinterpret_cast<uintptr_t>(pointer);
}

inline void *pointer_to(uintptr_t address)
{
    return reinterpret_cast<void *>(address);
}

enum class memory_kind : uint8_t {
    host,     ///< also a VMM mapping of host memory
    pool,     ///< hipMalloc and its kin
    vmm,      ///< one mapping of a VMM handle, created here or imported
    attached, ///< HSA IPC attachment
    interop,  ///< a mapped dma-buf, which KFD may not have allocated
    peer,     ///< another process's buffer that rocm_ipc mapped
};

/// The bits of allocation::marks. With this one, ROCr calls back before a free.
inline constexpr uint8_t mark_watched = 1;
/// It and the higher ones are for the layers above.
inline constexpr uint8_t first_free_mark = 2;

/// A range of addresses that one buffer object backs.
struct allocation {
    uintptr_t base = 0;
    size_t size = 0;
    uint64_t id = 0;            ///< never reused, unlike the address
    const gpu *owner = nullptr; ///< an import may have none
    memory_kind kind = memory_kind::host;
    uint8_t marks = 0;

    uintptr_t end() const { return base + size; }
    bool contains(uintptr_t address) const { return address - base < size; }
    bool has_range_of(const allocation &other) const
    {
        return base == other.base && size == other.size;
    }
    bool on_gpu() const { return kind != memory_kind::host; }

    /// Whether the buffer holds a range that starts inside the allocation.
    /// Callers round lengths up, and the rest of the last page is ours too.
    bool covers(uintptr_t address, size_t length) const
    {
        return length <= page_ceil(end()) - address;
    }
};

/// For allocation::id.
inline uint64_t next_allocation_id()
{
    static std::atomic<uint64_t> last{0};
    return ++last;
}

} // namespace rocm_dmabuf::rocm
