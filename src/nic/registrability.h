// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Which GPU memory the NICs can take, judged before any of them is asked.

#include "nic/extent.h"
#include "nic/router.h"
#include "rocm/memory/export.h"

namespace rocm_dmabuf::nic {

/// For messages: why a NIC on peermem cannot take memory that does not suit it,
/// and why a range cannot go in pieces.
std::string needs_dmabuf(const rocm::allocation &memory);
std::string needs_pieces(const rocm::coverage &range,
                         const std::string &obstacle);
std::string too_many_pieces();

/// Returns no descriptor, and warns once for each cause, if that fails.
rocm::dmabuf try_export(router &nics, const rocm::allocation &memory);

/// Whether every NIC that has a path can register the range.
bool is_registrable(router &nics, const rocm::coverage &range, extent wanted);

} // namespace rocm_dmabuf::nic
