// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "path/evidence.h"
#include "path/gpu_runtime.h"

#include <memory>

namespace rocm_dmabuf::path {

/// Has a device map a dma-buf for as long as the result lives. Throws `error`
/// if it refuses.
using attach_function =
    std::function<std::shared_ptr<const void>(int dmabuf, size_t size)>;

/// Whether a buffer of that GPU stays in VRAM when the device maps it: this is
/// done with a scratch buffer. `root` is put before every file name.
finding try_attaching(const gpu_runtime &runtime, const std::string &gpu,
                      const attach_function &attach, const std::string &root);

} // namespace rocm_dmabuf::path
