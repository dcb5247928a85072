// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What our memory domains and their components have in common.

#include "rocm/tracker.h"
#include "uct/abi/declarations.h"

#include <ucs/config/types.h>

namespace rocm_dmabuf::uct {

inline constexpr uint64_t rocm_memory = 1 << UCS_MEMORY_TYPE_ROCM;
inline constexpr uint64_t host_memory = 1 << UCS_MEMORY_TYPE_HOST;

/// Each fills in the operations of a component and of its one transport.
void define_copy_component(abi::component &component, abi::tl &transport);
void define_ipc_component(abi::component &component, abi::tl &transport);

inline uint64_t flags_of(const abi::reg_params &params)
{
    return (params.field_mask & abi::reg_field_flags) != 0 ? params.flags : 0;
}

/// UCP hides the errors of registrations that it can do without.
inline ucs_log_level_t failure_level(uint64_t flags)
{
    return (flags & UCT_MD_MEM_FLAG_HIDE_ERRORS) != 0 ? UCS_LOG_LEVEL_DIAG
                                                      : UCS_LOG_LEVEL_ERROR;
}

/// Throws if the range is empty, null or wraps around.
void require_range(uintptr_t address, size_t length);

/// Throws if the range runs past the end of GPU memory.
void require_within(const rocm::coverage &range, uintptr_t address,
                    size_t length);

/// For a range that is not GPU memory. Throws if it starts in a hole of a VMM
/// reservation, where a registration would take the host pages behind it.
void require_no_hole(const rocm::runtime &rocm, uintptr_t address,
                     size_t length);

/// Counts an operation done, and calls back after the last.
void complete(uct_completion_t *completion, ucs_status_t status);

/// Completes a finished deregistration, if it was to invalidate the key.
void complete_invalidation(const abi::dereg_params &params);

} // namespace rocm_dmabuf::uct
