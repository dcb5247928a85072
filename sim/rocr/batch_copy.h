// SPDX-License-Identifier: BSD-3-Clause
// ROCr 1.21's batch call, for a runtime that lacks it.
#pragma once

#include "util/hsa_api_trace.h"
#include "util/hsa_batch_copy.h"

namespace rocm_dmabuf::sim {

void install_batch_copy(HsaApiTable &table, hsa_agent_t cpu);

batch_copy_function batch_copy;

} // namespace rocm_dmabuf::sim
