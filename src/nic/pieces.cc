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
        const uint64_t end = rocm::page_ceil(buffer.end());
        const uint64_t skipped =
            std::max(range.start, buffer.base) - buffer.base;
        for (uint64_t start = buffer.base + skipped / step * step;
             start < std::min(end, range.end); start = pieces.back().end) {
            pieces.push_back(
                {{start, start + std::min(step, end - start)}, buffer, true});
        }
    }
    // One region gives a key that any peer can read.
    if (buffers.size() == 1 && pieces.size() > 1 && range.size() <= largest) {
        return {{range, buffers.front(), false}};
    }
    return pieces;
}

piece narrowed(piece wide, extent range)
{
    const extent pages{std::max(wide.start, rocm::page_floor(range.start)),
                       std::min(wide.end, rocm::page_ceil(range.end))};
    return pages.contains(wide) ? wide : piece{pages, wide.buffer, false};
}

} // namespace rocm_dmabuf::nic
