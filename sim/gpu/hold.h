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
    /// amdgpu_gem_prime_import() attaches to another GPU's buffer, and in a
    /// process that uses KFD, that attachment is mapped at once.
    int import_on_gpu(const buffer &memory, int agent);
    int pin_for_peermem(const buffer &memory);

private:
    uint64_t ticket_ = 0;
};

/// Whether a buffer that belongs in VRAM lies in host memory now.
bool is_evicted(const buffer &memory);

} // namespace rocm_dmabuf::sim
