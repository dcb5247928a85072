// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/job.h"

#include <gtest/gtest.h>

namespace rocm_dmabuf::test {

/// Whether the counter "staged_bytes" is right for that payload inside a node.
/// Before 1.18, UCP gives rocm_cma some of its host fragments, which count
/// again.
inline testing::AssertionResult is_staged_once(uint64_t counted,
                                               uint64_t payload)
{
    const uint64_t most = ucx_minor() < 18 ? payload + payload / 3 : payload;
    return testing::AssertionResult(counted >= payload && counted <= most)
           << counted << " bytes were staged for " << payload;
}

} // namespace rocm_dmabuf::test
