// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/copy_command.h"

#include "util/counters.h"

namespace rocm_dmabuf::rocm {

void copy_command::submit(const api &hsa, hsa_signal_t done) const noexcept
{
    count(counter::engine_commands);
    hsa.hsa_signal_silent_store_screlease(done, 1);
    // Within one GPU, ROCr takes a copy kernel whichever engine is named.
    const hsa_status_t status =
        without_queries
            ? hsa.hsa_amd_memory_async_copy_on_engine(
                  pointer_to(to), to_agent, pointer_to(from), from_agent,
                  length, 0, nullptr, done, HSA_AMD_SDMA_ENGINE_0, false)
            : hsa.hsa_amd_memory_async_copy(pointer_to(to), to_agent,
                                            pointer_to(from), from_agent,
                                            length, 0, nullptr, done);
    if (status != HSA_STATUS_SUCCESS) {
        hsa.hsa_signal_store_screlease(done, -1);
    }
}

bool wait_for_copy(const api &hsa, hsa_signal_t done) noexcept
{
    hsa_signal_value_t value = 1;
    while (value > 0) { // a wait may return early
        value =
            hsa.hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_LT, 1,
                                          UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
    }
    return value == 0;
}

} // namespace rocm_dmabuf::rocm
