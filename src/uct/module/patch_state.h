// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>
#include <vector>

namespace rocm_dmabuf::uct {

struct patch_report {
    const char *name;
    const char *state;
    std::string reason;
    const char *buys;
};

inline std::vector<patch_report> patch_reports()
{
    return {};
}

} // namespace rocm_dmabuf::uct
