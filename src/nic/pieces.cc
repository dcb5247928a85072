// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/pieces.h"

namespace rocm_dmabuf::nic {

std::vector<piece> pieces_of(const std::vector<rocm::allocation> &buffers,
                             extent range, uint64_t largest)
{
    const uint64_t step = std::max(rocm::page_floor(largest), rocm::page_size);
    std::vector<piece> pieces;
    for (const rocm::allocation &buffer : buffers) {
        uint64_t start = std::max(range.start, buffer.base);
        const uint64_t end = std::min(range.end, rocm::page_ceil(buffer.end()));
        for (; start < end; start = pieces.back().end) {
            pieces.push_back({{start, end - start <= largest
                                          ? end
                                          : rocm::page_floor(start) + step},
                              buffer});
        }
    }
    return pieces;
}

} // namespace rocm_dmabuf::nic
