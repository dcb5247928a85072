// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/allocation.h"

#include <memory>

namespace rocm_dmabuf::rocm {

/// A copy can safely be made again, so one that fails is tried this often.
inline constexpr unsigned copy_attempts = 8;

/// One asynchronous copy by ROCr.
struct copy_command {
    uintptr_t to = 0;
    uintptr_t from = 0;
    size_t length = 0;
    hsa_agent_t to_agent{};
    hsa_agent_t from_agent{};
    /// The allocations at the two ends; 0 for host memory.
    uint64_t to_id = 0;
    uint64_t from_id = 0;
    /// Mappings and pins that must outlive the copy.
    std::shared_ptr<const void> to_keepalive;
    std::shared_ptr<const void> from_keepalive;
    /// ROCr must not look the two addresses up, as it does if both agents are
    /// the same GPU.
    bool without_queries = false;

    /// `done` goes to 0 on success and below it on failure, also if ROCr
    /// refuses the command.
    void submit(const api &hsa, hsa_signal_t done) const noexcept;
};

/// Blocks until a submitted command has finished. Returns whether it worked.
bool wait_for_copy(const api &hsa, hsa_signal_t done) noexcept;

} // namespace rocm_dmabuf::rocm
