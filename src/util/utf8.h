// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace rocm_dmabuf {

/// The length of the character that `text` starts with; 0 if that
/// is cut short, overlong, a surrogate or out of range.
inline size_t utf8_length(std::string_view text)
{
    constexpr std::array<uint32_t, 5> smallest = {0, 0, 0x80, 0x800, 0x10000};
    const auto lead = static_cast<unsigned char>(text.front());
    if (lead < 0x80) {
        return 1;
    }
    const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead >= 0xf8 || text.size() < length) {
        return 0;
    }
    uint32_t code = lead & (0x7f >> length);
    for (const unsigned char next : text.substr(1, length - 1)) {
        if ((next & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (next & 0x3f);
    }
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

} // namespace rocm_dmabuf
