// SPDX-License-Identifier: BSD-3-Clause
// The machines that --machine names.
#pragma once

#include "sim/launcher/options.h"

#include <string_view>

namespace rocm_dmabuf::sim {

struct preset {
    std::string_view name;
    /// What it changes of the default machine.
    std::vector<std::string_view> settings;
    /// These two have no option.
    bool has_kernel_files = true;
    bool apu = false;
};

const std::vector<preset> &presets();

} // namespace rocm_dmabuf::sim
