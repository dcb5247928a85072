// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/mutex.h"

#include <atomic>
#include <set>
#include <string>

namespace rocm_dmabuf::uct {

/// The processes of this machine that rocm_ipc cannot reach. There is one
/// warning, and only for a job that uses GPU memory, whichever of the two comes
/// to light first. Thread-safe.
class unreached_peers {
public:
    /// Every kind of address starts with what tells processes apart: UCX's own
    /// is the process id, and ours has the exporter's random one.
    void add(const void *address, const std::string &reason,
             const std::string &remedy);

    void note_gpu_memory()
    {
        if (!gpu_memory_seen_) {
            gpu_memory_seen_ = true;
            const lock_guard lock(mutex_);
            warn_if_due();
        }
    }

private:
    void warn_if_due() REQUIRES(mutex_);

    std::atomic<bool> gpu_memory_seen_{false};
    ranked_mutex mutex_;
    std::set<std::string> peers_ GUARDED_BY(mutex_);
    std::string advice_ GUARDED_BY(mutex_);
    bool warned_ GUARDED_BY(mutex_) = false;
};

} // namespace rocm_dmabuf::uct
