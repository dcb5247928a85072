// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/key_table.h"
#include "uct/abi/declarations.h"

namespace rocm_dmabuf::uct::spans {

struct local_piece : nic::extent {
    abi::nic_memh *memh;
};

inline bool has_key(const abi::nic_memh &head)
{
    return __atomic_load_n(&head.lkey, __ATOMIC_ACQUIRE) != nic::invalid_key;
}

/// What the transports need to know of a handle for GPU memory. If it has
/// several pieces its own keys are invalid, so that a path which does not split
/// gets a protection error.
struct span_handle : abi::nic_memh {
    // UCX uses the lowest eight flags.
    static constexpr uint32_t flag_ours = 1U << 31;
    static constexpr uint32_t flag_several = 1U << 30;

    nic::extent_list<local_piece> pieces;
    /// Registers the postponed pieces under a range. Null if there never were
    /// any.
    ucs_status_t (*catch_up)(span_handle &, nic::extent) noexcept = nullptr;
};

/// Null unless the handle has several pieces.
inline span_handle *as_span(uct_mem_h memh)
{
    auto *head = static_cast<abi::nic_memh *>(memh);
    return head != nullptr && (head->flags & span_handle::flag_several) != 0
               ? static_cast<span_handle *>(head)
               : nullptr;
}

inline size_t length_of(const uct_iov_t &entry)
{
    return entry.length * entry.count;
}

/// To be called before the pieces' keys are read.
inline ucs_status_t catch_up(const uct_iov_t *iov, size_t count)
{
    ucs_status_t status = UCS_OK;
    for (size_t i = 0; i < count && status == UCS_OK; ++i) {
        span_handle *span =
            length_of(iov[i]) != 0 ? as_span(iov[i].memh) : nullptr;
        if (span != nullptr && span->catch_up != nullptr) {
            const auto start = reinterpret_cast<uintptr_t>(iov[i].buffer);
            status = span->catch_up(*span, {start, start + length_of(iov[i])});
        }
    }
    return status;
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
