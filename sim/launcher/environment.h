// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>

namespace rocm_dmabuf::sim {

/// Changes the environment so that programs started from now on run on the
/// machine in the directory, and on no machine that surrounds the launcher.
void prepare_environment(const std::string &machine_directory);

} // namespace rocm_dmabuf::sim
