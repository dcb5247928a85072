// SPDX-License-Identifier: BSD-3-Clause
// What the kernel finds at an address that is given to ibv_reg_mr().
#pragma once

#include "sim/gpu/buffer.h"

namespace rocm_dmabuf::sim {

struct address_range {
    enum class kind {
        /// Whatever ordinary pages the CPU has there.
        host,
        /// Within one buffer that amdkfd's peer-memory client can pin.
        peer,
        /// Device memory that nothing can pin.
        unpinnable,
    } type;
    buffer_ref memory{};
    uint64_t offset = 0;
};

address_range classify_range(uint64_t address, uint64_t size);

} // namespace rocm_dmabuf::sim
