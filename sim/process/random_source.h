// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <limits>

namespace rocm_dmabuf::sim {

/// SplitMix64. Unlike the standard distributions, it gives one seed the same
/// results with every C++ library.
class random_source {
public:
    explicit random_source(uint64_t seed) : state_(seed) {}

    uint64_t next()
    {
        state_ += 0x9e3779b97f4a7c15;
        uint64_t mixed = (state_ ^ state_ >> 30) * 0xbf58476d1ce4e5b9;
        mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
        return mixed ^ mixed >> 31;
    }

    bool chance(double probability)
    {
        constexpr uint64_t steps = uint64_t{1}
                                   << std::numeric_limits<double>::digits;
        return static_cast<double>(next() % steps) < probability * steps;
    }

private:
    uint64_t state_;
};

} // namespace rocm_dmabuf::sim
