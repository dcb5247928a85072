// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Works through the table of patches, and keeps the state of each.

#include <string>
#include <vector>

namespace rocm_dmabuf::uct {

/// Checks and installs those that are due. It is called again for each context,
/// since libucp may be loaded late. Returns false if the process has a ROCr
/// that cannot be served; nothing is patched then.
bool apply_patches();

/// Has ROCr and the first GPU memory bring the patches that wait for them.
void watch_rocr();

struct patch_report {
    const char *name;
    const char *state; ///< of util/plugin_facts.h
    std::string reason;
    const char *buys;
};

std::vector<patch_report> patch_reports();

} // namespace rocm_dmabuf::uct
