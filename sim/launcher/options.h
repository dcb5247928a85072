// SPDX-License-Identifier: BSD-3-Clause
// The command line.
#pragma once

#include "sim/machine/description.h"

#include <stdexcept>
#include <string>
#include <vector>

namespace rocm_dmabuf::sim {

class usage_error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

struct options {
    enum class action { run, help, version } requested = action::run;
    description hardware;
    /// Whether the kernel's configuration and symbols can be read.
    bool has_kernel_files = true;
    /// What `hardware.kernel.amdgpu` was read from.
    std::string amdgpu_version;
    std::vector<std::string> nic_drivers;
    /// The directory that holds memory_peers, or empty.
    std::string peermem_sysfs = "/sys/kernel/mm";
    std::string report;
    std::string run_parent;
    std::vector<std::string> command;
};

/// Throws usage_error.
options parse_options(const std::vector<std::string> &arguments);

extern const char *const help_text;

} // namespace rocm_dmabuf::sim
