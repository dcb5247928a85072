// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// buildlib/soak sets these. Without them, each test runs in its short form.

#include <chrono>
#include <cstdlib>

namespace rocm_dmabuf::test {

inline std::chrono::seconds soak_duration()
{
    const char *value = std::getenv("ROCM_DMABUF_SOAK_SECONDS");
    return std::chrono::seconds(value != nullptr ? std::atoi(value) : 0);
}

inline unsigned soak_seed()
{
    const char *value = std::getenv("ROCM_DMABUF_SOAK_SEED");
    return value != nullptr ? std::atoi(value) : 1;
}

} // namespace rocm_dmabuf::test
