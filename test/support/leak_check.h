// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/rank.h"

#include <cstdint>

namespace rocm_dmabuf::test {

/// Checks that descriptors, VRAM and NIC registrations are back, when it goes,
/// where they were when it was made. Every rank has one.
class leak_check {
public:
    explicit leak_check(rank &self);
    leak_check(const leak_check &) = delete;
    ~leak_check();

private:
    rank &self_;
    size_t descriptors_ = 0;
    uint64_t vram_ = 0;
};

} // namespace rocm_dmabuf::test
