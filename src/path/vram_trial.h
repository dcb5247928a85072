// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "path/evidence.h"
#include "path/gpu_runtime.h"

namespace rocm_dmabuf::path {

class probe_domain;

/// Whether buffers stay in VRAM when the NIC registers their dma-bufs: it does
/// that with a scratch buffer on each GPU, and looks where the buffer then
/// lies. `root` is put before every file name.
finding try_registering(const gpu_runtime &runtime, const probe_domain &nic,
                        const std::string &root);

} // namespace rocm_dmabuf::path
