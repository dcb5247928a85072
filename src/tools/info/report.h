// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "path/pci.h"
#include "path/survey.h"
#include "tools/info/activation.h"
#include "tools/info/self_test.h"

#include <optional>
#include <string>
#include <vector>

namespace rocm_dmabuf::info {

struct rocr_report {
    std::string problem; ///< Why there is no GPU; empty if there is one.
    std::string version;
    std::string library;
    bool exports_dmabuf = false;
};

struct gpu_report {
    unsigned index = 0;
    std::string name;
    std::string uuid;
    std::string pci_address;
    path::pci_position position;
};

/// One GPU as seen from one NIC.
struct pair_report {
    unsigned gpu = 0;
    path::pci_distance distance = path::pci_distance::unknown;
    std::optional<transfer_result> test;
};

struct nic_report {
    path::nic device;
    path::pci_position position;
    bool used_by_ucx = false;
    path::nic_evidence abilities;
    path::finding peermem;
    path::finding trial;     ///< Whether dma-buf leaves buffers in VRAM.
    path::decision decision; ///< The same for every GPU.
    std::vector<pair_report> pairs;
    words test_messages;

    /// Whether the bytes arrived, and by the path that was decided.
    bool passed(const transfer_result &test) const
    {
        return test.failure.empty() && test.path == name_of(decision.chosen);
    }
};

/// Everything that rocm-dmabuf-info finds out.
struct report {
    ucx_facts ucx;
    activation plugin;
    path::mode wanted = path::mode::try_first;
    rocr_report rocr;
    std::string kernel_release;
    path::kernel_evidence kernel;
    std::vector<gpu_report> gpus;
    std::vector<nic_report> nics;
    std::string nic_problem; ///< Why libibverbs lists no NIC, if it says.
    bool self_test_wanted = false;
};

/// Fills in only `ucx`, `plugin` and `wanted`.
report examine_ucx();

report examine_machine(bool run_self_test);

} // namespace rocm_dmabuf::info
