// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/copy/copy_queue.h"
#include "rocm/memory/access_cache.h"
#include "rocm/memory/host_pin.h"
#include "rocm/memory/imported_buffer.h"

namespace rocm_dmabuf::rocm {

/// One end of a copy: an address, and what lies there.
struct place {
    uintptr_t address = 0;
    size_t length = 0; ///< as much of the range as this one buffer holds
    allocation memory;
    std::shared_ptr<peer_buffer> import;     ///< for a peer's memory
    std::shared_ptr<const void> write_claim; ///< see copy_command
    host_region *region = nullptr;           ///< for registered host memory
    bool open_to_gpus = false;               ///< for host memory of our own
};

/// Chooses how bytes get from one place to another: by the CPU, by a GPU that
/// has access to both, or in two steps through host memory. It repeats what
/// fails for a cause that may pass. For one thread at a time.
class copier {
public:
    struct limits {
        size_t cpu_read;  ///< the most that the CPU reads from VRAM
        size_t cpu_write; ///< the most that it writes there
    };

    copier(tracker &memory, limits cpu_limits);

    /// Copies, and returns when the bytes are there.
    void copy(const place &to, const place &from, size_t length);

    /// Posts the copy, unless it is better done on the spot. Returns its
    /// last ticket, or 0 if it is complete.
    uint64_t start(copy_queue &queue, place &to, place &from, size_t length);

    /// Each returns false if that copy is not the CPU's to make. The range of
    /// GPU memory must lie in the allocation.
    bool write_by_cpu(const allocation &memory, uintptr_t to, uintptr_t from,
                      size_t length);
    bool read_by_cpu(uintptr_t to, const allocation &memory, uintptr_t from,
                     size_t length);

private:
    /// Fills in all of `command` but its imports.
    void plan(copy_queue &queue, const place &to, const place &from,
              size_t length, bool may_pin, copy_command &command);
    bool copy_by_cpu(const place &to, const place &from, size_t length);
    bool reach_host(const gpu &accessor, const place &host, size_t length,
                    bool may_pin, uintptr_t &address,
                    std::shared_ptr<const void> &keepalive);
    void route_between_gpus(const place &to, const place &from,
                            copy_command &command);

    bool may_touch(const gpu &accessor, const place &target, bool write);
    const gpu &accessor_of(const place &target, bool write);
    const gpu *common_accessor(const place &to, const place &from);

    const runtime &rocm_;
    const limits cpu_limits_;
    access_cache access_;
    copy_queue blocking_;
};

} // namespace rocm_dmabuf::rocm
