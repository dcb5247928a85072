// SPDX-License-Identifier: BSD-3-Clause
// The handles through which KFD and the render nodes name buffers.
#pragma once

#include "sim/gpu/buffer.h"
#include "sim/gpu/hold.h"
#include "sim/machine/gem_numbers.h"

#include <map>
#include <mutex>
#include <optional>

namespace rocm_dmabuf::sim {

/// What KFD keeps beside a buffer that it has allocated or imported.
struct kfd_record {
    /// An import by the IPC calls has none.
    std::optional<gem_numbers::holder> number;
    /// The result of the first export, which all later ones repeat.
    buffer_ref dmabuf;
    /// For an import on another GPU than the buffer's.
    hold attachment;
};

struct buffer_handle {
    buffer_ref memory;
    /// Where KFD maps it, or 0.
    uint64_t address;
    /// Null for a render node's handle.
    std::shared_ptr<kfd_record> kfd{};
};

/// Thread-safe.
class handle_table {
public:
    /// Never returns 0.
    uint64_t add(buffer_handle entry)
    {
        const std::lock_guard lock(mutex_);
        entries_.emplace(++last_, std::move(entry));
        return last_;
    }

    std::optional<buffer_handle> find(uint64_t handle) const
    {
        const std::lock_guard lock(mutex_);
        const auto found = entries_.find(handle);
        return found == entries_.end() ? std::nullopt
                                       : std::optional(found->second);
    }

    void remove(uint64_t handle)
    {
        const std::lock_guard lock(mutex_);
        entries_.erase(handle);
    }

private:
    mutable std::mutex mutex_;
    std::map<uint64_t, buffer_handle> entries_;
    uint64_t last_ = 0;
};

/// A device node shows each buffer at an offset made from its handle. The
/// doorbells take the place of handle 0.
constexpr int mmap_offset_shift = 32;

constexpr uint64_t mmap_offset_of(uint64_t handle)
{
    return handle << mmap_offset_shift;
}

} // namespace rocm_dmabuf::sim
