// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/extent.h"
#include "rocm/memory/allocation.h"

namespace rocm_dmabuf::nic {

/// What one registration covers: a range's part in one buffer.
struct piece : extent {
    rocm::allocation buffer;
};

/// Cuts a range for a NIC whose regions have at most `largest` bytes. No piece
/// reaches beyond the range, since its key would open that memory to peers.
std::vector<piece> pieces_of(const std::vector<rocm::allocation> &buffers,
                             extent range, uint64_t largest);

} // namespace rocm_dmabuf::nic
