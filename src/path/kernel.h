// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "path/evidence.h"

#include <optional>
#include <string>

namespace rocm_dmabuf::path {

/// Where to look for facts about a kernel.
struct kernel_location {
    std::string root;    ///< Put before every file name; empty for "/".
    std::string release; ///< As `uname -r` prints it.
};

kernel_location running_kernel();

struct kernel_reading {
    kernel_evidence facts;
    /// False if a file could not be read for a reason that may pass.
    bool settled = true;
};

/// Consults the config files, and kallsyms only if none of them answers.
kernel_reading read_kernel(const kernel_location &kernel);

/// The sysfs file that shows amdgpu to be a peer memory client. Some kernels
/// that have peermem create none.
std::optional<std::string> find_peermem_client(const kernel_location &kernel);

/// Whether the kernel's files show both halves of peermem, which says nothing
/// of any one NIC's driver.
bool may_have_peermem(const kernel_location &kernel);

} // namespace rocm_dmabuf::path
