// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/tracker.h"

#include <unordered_map>

namespace rocm_dmabuf::rocm {

/// Who may touch an allocation of this process. A copy on a GPU without access
/// is a fatal fault, and ROCr does not check. For one thread at a time.
class access_cache {
public:
    explicit access_cache(const tracker &memory) : memory_(memory) {}

    bool cpu_may_touch(const allocation &target);
    bool gpu_may_touch(const gpu &accessor, const allocation &target,
                       bool write);

    /// Opens pool memory to one more GPU, if the link allows. The rights on
    /// other kinds of memory are the application's alone to choose.
    bool grant(const gpu &accessor, const allocation &target);

private:
    template <typename Ask>
    hsa_access_permission_t cached(const allocation &target, unsigned accessor,
                                   Ask ask);

    const tracker &memory_;
    uint64_t epoch_ = 0;
    std::unordered_map<uint64_t, hsa_access_permission_t> answers_;
};

} // namespace rocm_dmabuf::rocm
