// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "reliability/model_buffer.h"

#include <chrono>

namespace rocm_dmabuf::test {

/// Checks that a free returns with its VRAM back. A free waits only so long
/// for importers, so each one that runs out of time is judged by its cause.
class free_judge {
public:
    /// Takes the processes of all ranks.
    explicit free_judge(std::vector<pid_t> ranks) : ranks_(std::move(ranks)) {}

    /// The other ranks must be waiting for this one.
    void free_and_check(model_buffer &buffer);

    uint64_t frees() const { return frees_; }
    uint64_t slow_frees() const { return slow_; }

private:
    bool others_sleep() const;
    std::chrono::nanoseconds time_without_cpu() const;

    const std::vector<pid_t> ranks_;
    uint64_t frees_ = 0;
    uint64_t slow_ = 0;
    uint64_t unexplained_ = 0;
};

} // namespace rocm_dmabuf::test
