// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace rocm_dmabuf::sim {

/// What the kernel knows about a dma-buf. It is kept in the file's name.
struct buffer_key {
    /// Among the flags: it was allocated on a render node.
    static constexpr uint32_t gem_flag = 1 << 16;

    uint64_t id;
    uint32_t agent;
    uint32_t flags; ///< KFD_IOC_ALLOC_MEM_FLAGS_*

    bool vram() const;
    bool from_kfd() const { return (flags & gem_flag) == 0; }
    static std::optional<buffer_key> from_path(std::string_view path);
};

} // namespace rocm_dmabuf::sim
