// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// ROCr's hsa_amd_memory_async_batch_copy, which the build's headers may lack.

#include <hsa/hsa.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace rocm_dmabuf {

inline constexpr const char *batch_copy_name =
    "hsa_amd_memory_async_batch_copy";

/// hsa_amd_memory_copy_op_t, in its form for a list of plain copies
struct copy_list {
    uint16_t version = 1;
    uint16_t type = 0;
    uint16_t count = 0;
    uint16_t traffic_class = 0;
    hsa_signal_t done{};
    void *const *from = nullptr;
    hsa_agent_t from_agent{};
    const hsa_agent_t *to_agents = nullptr;
    void *const *to = nullptr;
    const size_t *lengths = nullptr;
    std::array<uint64_t, 9> zeros{};
};
static_assert(sizeof(copy_list) == 128);

using batch_copy_function = hsa_status_t(const copy_list *, uint32_t, uint32_t,
                                         const hsa_signal_t *);

} // namespace rocm_dmabuf
