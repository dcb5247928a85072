// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "uct/abi/binding.h"
#include "util/hsa_api_trace.h"

namespace rocm_dmabuf::uct {

/// For what matters only to a job that uses a GPU. If ROCr is not running, the
/// warning waits until the application allocates from it.
void warn_gpu_users(const abi::logger &log, const std::string &text);

/// For a ROCr that is starting. That alone proves nothing, since UCX's own
/// module starts it in every job.
void warn_at_first_allocation(HsaApiTable &table);

} // namespace rocm_dmabuf::uct
