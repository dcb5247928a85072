// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/extent.h"
#include "uct/abi/declarations.h"

namespace rocm_dmabuf::uct::spans {

struct local_piece : nic::extent {
    abi::nic_memh *memh;
};

/// What the transports need to know of a handle for GPU memory. If it has
/// several pieces its own keys are invalid, so that a path which does not split
/// gets a protection error.
struct span_handle : abi::nic_memh {
    // UCX uses the lowest eight flags.
    static constexpr uint32_t flag_ours = 1U << 31;
    static constexpr uint32_t flag_several = 1U << 30;

    nic::extent_list<local_piece> pieces;
};

/// Null unless the handle has several pieces.
inline const span_handle *as_span(uct_mem_h memh)
{
    const auto *head = static_cast<const abi::nic_memh *>(memh);
    return head != nullptr && (head->flags & span_handle::flag_several) != 0
               ? static_cast<const span_handle *>(head)
               : nullptr;
}

inline size_t length_of(const uct_iov_t &entry)
{
    return entry.length * entry.count;
}

/// The longest run under one local key that starts `offset` bytes into an
/// entry. Outside its handle's pieces, that is the handle's invalid key.
inline uct_iov_t local_run(const uct_iov_t &entry, size_t offset)
{
    uct_iov_t run{static_cast<char *>(entry.buffer) + offset,
                  length_of(entry) - offset, entry.memh, 0, 1};
    if (const span_handle *span = as_span(entry.memh)) {
        const auto address = reinterpret_cast<uintptr_t>(run.buffer);
        if (const local_piece *piece = span->pieces.find(address)) {
            run.length = std::min(run.length, piece->end - address);
            run.memh = piece->memh;
        }
    }
    return run;
}

} // namespace rocm_dmabuf::uct::spans
