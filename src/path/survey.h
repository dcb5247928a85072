// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "path/decision.h"
#include "path/gpu_runtime.h"
#include "path/kernel.h"
#include "path/nic.h"
#include "util/mutex.h"

#include <functional>
#include <map>
#include <optional>
#include <string>

namespace rocm_dmabuf::path {

/// Gathers evidence when it is first needed, and keeps what is conclusive.
/// Thread-safe.
class survey {
public:
    /// Surveys this machine. Reads nothing yet.
    explicit survey(gpu_runtime runtime);

    /// Surveys the machine that the two functions describe.
    survey(gpu_runtime runtime, std::function<kernel_location()> locate_kernel,
           std::function<verbs_table()> load_verbs);

    /// Reads only what can change the answer.
    decision decide(const std::string &nic_name, mode wanted);

    /// The same path, but its reason and remedy leave nothing out.
    decision explain(const std::string &nic_name, mode wanted);

    bool peermem_works(const std::string &nic_name);
    /// No limit while the NIC cannot be asked.
    uint64_t largest_region(const std::string &nic_name);

    /// The pieces of evidence, whether or not a decision needs them.
    nic_list nics();
    kernel_evidence kernel();
    nic_evidence abilities(const std::string &nic_name);
    finding peermem(const std::string &nic_name);
    /// Whether buffers stay in VRAM. Only this exports a dma-buf.
    finding trial(const std::string &nic_name);

private:
    evidence runtime_evidence(const std::string &nic_name) const;
    finding gather_peermem(const std::string &nic_name);

    const gpu_runtime runtime_;
    const std::function<kernel_location()> locate_kernel_;
    const std::function<verbs_table()> load_verbs_;

    ranked_mutex mutex_{lock_rank::survey};
    std::optional<kernel_evidence> kernel_ GUARDED_BY(mutex_);
    std::map<std::string, nic_evidence> abilities_ GUARDED_BY(mutex_);
    std::map<std::string, finding> peermem_ GUARDED_BY(mutex_);
    std::map<std::string, finding> trials_ GUARDED_BY(mutex_);
    std::map<std::string, std::optional<uint64_t>> regions_ GUARDED_BY(mutex_);
};

} // namespace rocm_dmabuf::path
