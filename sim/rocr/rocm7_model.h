// SPDX-License-Identifier: BSD-3-Clause
// A model of how ROCm 7 answers questions about VMM memory, laid over an older
// runtime. It follows ROCm 7's source and was never compared with its binary.
#pragma once

#include "util/hsa_api_trace.h"

namespace rocm_dmabuf::sim {

void install_rocm7_model(HsaApiTable &table);

} // namespace rocm_dmabuf::sim
