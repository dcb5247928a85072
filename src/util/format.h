// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <cinttypes>
#include <cstdio>
#include <string>

namespace rocm_dmabuf {

/// "4096 bytes at 0x7f0000000000", for messages.
inline std::string describe_range(uintptr_t address, size_t length)
{
    std::array<char, 64> text{};
    std::snprintf(text.data(), text.size(), "%zu bytes at 0x%" PRIxPTR, length,
                  address);
    return text.data();
}

} // namespace rocm_dmabuf
