// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Transfers with UCP and the plugin, in child processes. Run them before this
// process starts ROCr.

#include "tools/info/ucx_probe.h"

#include <optional>

namespace rocm_dmabuf::info {

inline constexpr const char *ipc_path = "rocm_ipc";

struct transfer_result {
    std::string failure; ///< Empty if every byte arrived.
    std::string path;    ///< The one that the plugin's counters show.
    std::string expected_path;

    bool passed() const { return failure.empty() && path == expected_path; }
};

class self_test {
public:
    /// From each GPU out through a NIC's port and back into the same GPU, and
    /// once from and to a range of several buffers.
    static self_test over_nic(const ucx_facts &ucx, const ucx_port &port);
    /// From each GPU in one process to each GPU in another. Of a GPU's
    /// partitions, only the first takes part.
    static self_test between_processes(const ucx_facts &ucx);

    transfer_result result_of(unsigned from_gpu, unsigned to_gpu,
                              const std::string &expected_path) const;
    /// Nothing if that transfer was left out, and then `span_omission` says
    /// why.
    std::optional<transfer_result> span_result() const;
    std::string span_omission() const;

    const words &messages() const { return outcome_.messages; }
    ucx_log log() const { return ucx_log::of(outcome_); }

private:
    explicit self_test(child_outcome outcome) : outcome_(std::move(outcome)) {}

    transfer_result result_of(const std::string &name,
                              const std::string &expected_path) const;

    child_outcome outcome_;
};

} // namespace rocm_dmabuf::info
