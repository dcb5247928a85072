// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/mutex.h"

namespace rocm_dmabuf::rocm {

/// Call it once ROCr is loaded, so that our exit handler runs before ROCr's.
void watch_exit();

bool is_exiting();

/// Keeps exit() from tearing ROCr down under one of our threads. A thread must
/// not hold two.
class exit_guard {
public:
    exit_guard();
    /// If so, ROCr must not be called.
    bool exiting() const { return exiting_; }

private:
    std::shared_lock<ranked_shared_mutex> lock_;
    bool exiting_;
};

} // namespace rocm_dmabuf::rocm
