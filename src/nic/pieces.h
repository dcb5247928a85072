// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/extent.h"
#include "rocm/allocation.h"

namespace rocm_dmabuf::nic {

/// What one registration covers: a buffer, or a part of one.
struct piece : extent {
    rocm::allocation buffer;
    /// Whether every range that touches it is given this same piece.
    bool is_regular;
};

/// The pieces under a range, for a NIC whose regions have at most `largest`
/// bytes. They reach beyond the range, so that other ranges can share them.
std::vector<piece> pieces_of(const std::vector<rocm::allocation> &buffers,
                             extent range, uint64_t largest);

/// The pages of a piece that the range touches.
piece narrowed(piece wide, extent range);

} // namespace rocm_dmabuf::nic
