// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Transfers that make the plugin batch its copies.

#include "support/job.h"
#include "support/ucp_link.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace rocm_dmabuf::test {

inline job with_late_batches()
{
    return job().runtime_model("rocm7").machine(
        {"--nics=0", "--gfx=gfx942", "--completion=late"});
}

inline void expect_batches_were_made()
{
    EXPECT_GT(plugin_counter("engine_commands"),
              plugin_counter("engine_submissions"));
}

/// Moves a range whole, in blocks at a stride or in shuffled ones, as `seed`
/// has it. `start` is given an offset and a length. All are posted before any
/// is waited for.
inline ucs_status_t
move_in_blocks(worker &local, ucp_ep_h ep, size_t length, uint64_t seed,
               const std::function<void *(size_t, size_t)> &start)
{
    const size_t block = seed % 4 < 2 ? length : 16 * KiB;
    std::vector<size_t> order((length + block - 1) / block);
    std::iota(order.begin(), order.end(), 0);
    if (seed % 2 == 0) {
        std::shuffle(order.begin(), order.end(), std::mt19937_64(seed));
    } else {
        std::stable_partition(order.begin(), order.end(),
                              [](size_t each) { return each % 2 == 0; });
    }
    std::vector<void *> requests;
    requests.reserve(order.size());
    for (const size_t each : order) {
        requests.push_back(
            start(each * block, std::min(block, length - each * block)));
    }
    ucs_status_t status = UCS_OK;
    for (void *each : requests) {
        const ucs_status_t own = local.wait(each);
        status = status != UCS_OK ? status : own;
    }
    const ucs_status_t flushed = local.flush(ep);
    return status != UCS_OK ? status : flushed;
}

} // namespace rocm_dmabuf::test
