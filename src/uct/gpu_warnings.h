// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "uct/abi/binding.h"

namespace rocm_dmabuf::uct {

/// For what matters only to a job that uses a GPU. If ROCr is not running, the
/// warning waits until it starts.
void warn_gpu_users(const abi::logger &log, const std::string &text);

/// Gives those that have waited.
void release_gpu_warnings();

} // namespace rocm_dmabuf::uct
