// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/tracker.h"

#include <functional>

namespace rocm_dmabuf::rocm {

/// Reports ranges that between them hold all GPU memory that exists now, and
/// perhaps some that is not. ROCr cannot list what predates the hooks, so that
/// is found in /proc/self/maps; throws, after reporting the rest, if it cannot
/// be read.
void report_existing_memory(
    const tracker &memory,
    const std::function<void(uintptr_t base, size_t size)> &report);

/// Applies hide_host_pages to the VMM mappings that predate the hooks.
void hide_host_pages_of_existing_mappings(tracker &memory);

} // namespace rocm_dmabuf::rocm
