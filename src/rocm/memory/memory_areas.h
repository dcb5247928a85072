// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <functional>

namespace rocm_dmabuf::rocm {

/// A line of /proc/self/maps.
struct memory_area {
    enum backing_type { anonymous, gpu_driver, other_file };

    uintptr_t start;
    uintptr_t end;
    bool accessible;
    uint64_t offset; ///< in its file
    backing_type backing;
};

/// From the lowest up, while `visit` returns true. Throws if there is no list.
void for_each_area(const std::function<bool(const memory_area &)> &visit);

} // namespace rocm_dmabuf::rocm
