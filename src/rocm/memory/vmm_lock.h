// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/mutex.h"

namespace rocm_dmabuf::rocm {

/// ROCr up to 7.0 reads and changes its VMM tables without a lock in some
/// calls. The hooks make the application's calls take this one too.
/// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/runtime.cpp#L3481
inline std::unique_lock<ranked_recursive_mutex> vmm_lock()
{
    static ranked_recursive_mutex mutex{lock_rank::vmm};
    return std::unique_lock(mutex);
}

} // namespace rocm_dmabuf::rocm
