// SPDX-License-Identifier: BSD-3-Clause
// The copy and fill kernels of ROCr and HIP, carried out by the host's CPU.
#pragma once

#include "sim/gpu/queue.h"

#include <hsa/hsa.h>

namespace rocm_dmabuf::sim {

/// Any other kernel is fatal.
void run_kernel(queue &ring, const gpu_memory &memory,
                const hsa_kernel_dispatch_packet_t &dispatch);

} // namespace rocm_dmabuf::sim
