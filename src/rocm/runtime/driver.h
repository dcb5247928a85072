// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the plugin's own calls into amdkfd and amdgpu have in common.

#include "util/unique_fd.h"

#include <memory>
#include <string>

namespace rocm_dmabuf::rocm {

/// Whether amdkfd is there, even if this user may not use it.
bool has_driver();
/// Throws unless this user may.
void require_driver();
/// As ROCr would say, which goes by the version of KFD's interface. True if it
/// cannot be asked.
bool driver_exports_dmabuf();
/// Whether the GPU's memory is the host's. False if it cannot be asked.
bool is_apu(const std::string &render_node);

/// Throws on failure.
unique_fd open_device(const std::string &path);

/// One descriptor serves all users, and goes with the last of them. KFD ties it
/// to the same state of the process as ROCr's.
std::shared_ptr<const unique_fd> shared_kfd();

/// An ioctl, repeated if it is interrupted. Sets errno on failure.
bool call_driver(int device, unsigned long request, void *arguments);

} // namespace rocm_dmabuf::rocm
