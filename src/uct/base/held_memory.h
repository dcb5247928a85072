// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/registration_table.h"
#include "rocm/memory/tracker.h"
#include "util/mutex.h"

#include <unordered_map>

namespace rocm_dmabuf::uct {

/// Knows for which GPU buffers the application holds a handle, and revokes a
/// buffer's NIC registrations when it is freed. Thread-safe.
///
/// UCP's cache keeps registrations long after their use, so a NIC's tells
/// nothing. Those of our own domain are not cached, and last exactly from
/// ucp_mem_map to ucp_mem_unmap.
class held_memory final : private rocm::tracker::observer {
public:
    class handle {
    public:
        handle(held_memory &owner,
               const std::vector<rocm::allocation> &buffers);
        handle(const handle &) = delete;
        ~handle();

    private:
        held_memory &owner_;
        std::vector<uint64_t> buffers_;
    };

    /// Neither may go before the process ends.
    held_memory(rocm::tracker &memory, nic::registration_table &registrations);

    bool any() const { return held_ != 0; }
    bool has(uint64_t buffer);
    /// Whether the memory under some handle has been freed.
    bool any_freed() const { return freed_ != 0; }

private:
    void on_vanishing(const rocm::allocation &gone) noexcept override;
    bool take_from_handles(uint64_t buffer) noexcept;

    nic::registration_table &registrations_;
    ranked_mutex mutex_;
    std::unordered_map<uint64_t, size_t>
        handles_ GUARDED_BY(mutex_); ///< how many, by buffer
    // Pairs of a handle and a buffer.
    std::atomic<size_t> held_{0};
    std::atomic<size_t> freed_{0};
    std::atomic<bool> warned_{false};
};

} // namespace rocm_dmabuf::uct
