// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/mutex.h"

#include <atomic>
#include <cstdint>
#include <functional>
#include <set>

namespace rocm_dmabuf::nic {

/// One NIC's hold on a part of one GPU buffer.
class registration {
public:
    /// Makes the NIC let go, whoever still has a handle. Returns whether it
    /// did.
    virtual bool revoke() noexcept = 0;

protected:
    ~registration() = default;
};

/// Every NIC registration of GPU memory, by buffer. A dma-buf keeps its memory
/// alive and its keys valid after a free, so the free has to end them.
/// Thread-safe.
class registration_table {
public:
    struct outcome {
        size_t revoked = 0;
        size_t stuck = 0; ///< the NIC refused to let go of these
    };

    /// `buffer` is an allocation's id.
    void add(uint64_t buffer, registration &added);

    /// Has `end` deregister it, and takes it out if that returns true. A free
    /// of the buffer waits for that.
    void remove(uint64_t buffer, registration &removed,
                const std::function<bool()> &end);

    /// Forgets those that match, without ending them.
    void forget_if(const std::function<bool(registration &)> &matches);

    /// When this returns, no NIC holds the buffer.
    outcome revoke(uint64_t buffer) noexcept;

private:
    ranked_mutex mutex_{lock_rank::registration_table};
    std::set<std::pair<uint64_t, registration *>> by_buffer_ GUARDED_BY(mutex_);
    /// So that a free takes no lock in a process that has registered nothing.
    std::atomic<bool> ever_used_{false};
};

} // namespace rocm_dmabuf::nic
