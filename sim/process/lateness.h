// SPDX-License-Identifier: BSD-3-Clause
// The delays of --completion=late.
#pragma once

#include "sim/process/process.h"
#include "sim/process/random_source.h"

namespace rocm_dmabuf::sim {

/// Not thread-safe.
class lateness {
public:
    /// Mostly short, so that programs stay quick. Now and then long enough for
    /// another process to get a turn and see that the data has not moved.
    clock::duration next()
    {
        constexpr uint64_t least_us = 20;
        constexpr uint64_t usual_spread_us = 200;
        constexpr uint64_t rare_spread_us = 2000;
        constexpr double rarely = 1.0 / 32;
        const uint64_t spread =
            random_.chance(rarely) ? rare_spread_us : usual_spread_us;
        return std::chrono::microseconds(least_us + random_.next() % spread);
    }

private:
    random_source random_{hardware().completion_seed};
};

} // namespace rocm_dmabuf::sim
