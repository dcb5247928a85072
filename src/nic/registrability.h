// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Which GPU memory the NICs can take, judged before any of them is asked.

#include "nic/router.h"
#include "rocm/export.h"

namespace rocm_dmabuf::nic {

bool suits_peermem(const rocm::allocation &memory);

/// For messages: why a NIC on peermem cannot take memory that does not suit it,
/// and why none can take a range over several buffers.
std::string needs_dmabuf(const rocm::allocation &memory);
extern const char *const register_each_mapping;

/// Returns no descriptor, and warns once for each cause, if that fails.
rocm::dmabuf try_export(router &nics, const rocm::allocation &memory);

/// Whether every NIC that has a path can register the range.
bool is_registrable(router &nics, const rocm::coverage &range);

} // namespace rocm_dmabuf::nic
