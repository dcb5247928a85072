// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/tracker.h"

namespace rocm_dmabuf::uct {

/// The two feed UCX's memory-type and registration caches from `memory`.
void install_memory_events();
void raise_memory_events(rocm::tracker &memory);

} // namespace rocm_dmabuf::uct
