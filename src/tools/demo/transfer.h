// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/common/peer_process.h"

namespace rocm_dmabuf::demo {

/// Holds a full KV cache, and waits while the other process reads from it.
void run_prefill(const tools::channel &decode);

/// Reads one request's blocks into its own cache, and checks the whole cache.
void run_decode(const tools::channel &prefill);

} // namespace rocm_dmabuf::demo
