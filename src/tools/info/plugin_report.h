// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/info/child.h"

namespace rocm_dmabuf::info {

struct patch_report {
    std::string name;
    std::string state; ///< One of those in util/plugin_facts.h.
    std::string reason;
    std::string buys;
};

/// What the plugin in a child process has said about itself.
struct plugin_report {
    std::vector<patch_report> patches;

    static plugin_report of(const child_outcome &outcome);
};

/// For a child. It sends nothing if the plugin is not loaded.
void send_plugin_report(const send_result &send);

} // namespace rocm_dmabuf::info
