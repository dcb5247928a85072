// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/access_cache.h"
#include "rocm/copy_queue.h"
#include "rocm/host_pin.h"
#include "rocm/imported_buffer.h"

namespace rocm_dmabuf::rocm {

/// One end of a copy: an address, and what lies there.
struct place {
    uintptr_t address = 0;
    size_t length = 0; ///< as much of the range as this one buffer holds
    allocation memory;
    std::shared_ptr<peer_buffer> import; ///< for a peer's memory
    host_region *region = nullptr;       ///< for registered host memory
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
    /// ticket, or 0 if it is complete.
    uint64_t start(copy_queue &queue, place &to, place &from, size_t length);

    /// Host memory that every GPU can reach. Other copies overwrite it.
    place bounce_buffer();

private:
    void copy_once(const place &to, const place &from, size_t length);
    uint64_t start_once(copy_queue &queue, place &to, place &from,
                        size_t length);
    bool copy_by_cpu(const place &to, const place &from, size_t length);
    void copy_through_host(const place &to, const place &from, size_t length);
    void run(const copy_command &command);

    bool may_touch(const gpu &accessor, const place &target, bool write);
    const gpu &accessor_of(const place &target, bool write);
    std::optional<copy_command> plan(const place &to, const place &from,
                                     size_t length);
    const gpu *common_accessor(const place &to, const place &from);

    const runtime &rocm_;
    const limits cpu_limits_;
    const bool agents_reversed_;
    access_cache access_;
    pool_buffer bounce_;
    unique_signal done_;
};

} // namespace rocm_dmabuf::rocm
