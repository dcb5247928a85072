// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/common/ucx_api.h"
#include "tools/info/child.h"

#include <string>

namespace rocm_dmabuf::info {

/// The file in a wheel's folder that matches a pattern; empty if none does.
std::string find_in_bundle(const std::string &folder, const char *pattern);

/// A UCX, loaded for good into a child, whose log goes to the parent.
class ucx_library : public tools::ucx_api {
public:
    /// That of a wheel's folder. Without one it is the first in
    /// LD_LIBRARY_PATH, else the one that this program was built with, else the
    /// system's. Throws if there is none. The functions are not yet set.
    ucx_library(const std::string &bundle, const send_result &send);

    /// Fills in the functions. Throws if one is missing.
    void bind();

    std::string file;
    std::string version;
};

} // namespace rocm_dmabuf::info
