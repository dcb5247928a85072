// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/mutex.h"

#include <atomic>
#include <string>

namespace rocm_dmabuf::uct {

/// A warning that is given once, and only to a job that uses GPU memory,
/// whichever of the two comes to light first. Thread-safe.
class gpu_warning {
public:
    void raise(const std::string &text);

    void note_gpu_memory()
    {
        if (!gpu_memory_seen_) {
            gpu_memory_seen_ = true;
            raise({});
        }
    }

private:
    std::atomic<bool> gpu_memory_seen_{false};
    ranked_mutex mutex_;
    std::string text_ GUARDED_BY(mutex_);
    bool given_ GUARDED_BY(mutex_) = false;
};

} // namespace rocm_dmabuf::uct
