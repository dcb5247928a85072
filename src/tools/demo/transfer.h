// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/demo/channel.h"

namespace rocm_dmabuf::demo {

/// Holds a full KV cache, and waits while the other process reads from it.
void run_prefill(const channel &decode);

/// Reads one request's blocks into its own cache, and checks the whole cache.
void run_decode(const channel &prefill);

} // namespace rocm_dmabuf::demo
