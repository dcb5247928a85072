// SPDX-License-Identifier: BSD-3-Clause
// Another device's use of a buffer, which may move it or pin it.
#pragma once

#include "sim/gpu/buffer.h"
#include "sim/machine/placement.h"

namespace rocm_dmabuf::sim {

/// Functions that return an int return 0 or an errno value.
class hold {
public:
    hold() = default;
    hold(hold &&other) noexcept : ticket_(std::exchange(other.ticket_, 0)) {}
    ~hold();

    int attach(const buffer &memory, importer device);
    int pin_for_peermem(const buffer &memory);

private:
    uint64_t ticket_ = 0;
};

/// Whether a buffer that belongs in VRAM lies in host memory now.
bool is_evicted(const buffer &memory);

} // namespace rocm_dmabuf::sim
