// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The version that UCX states. It is for messages, and for what cannot be
// observed; the plugin itself goes by layout.h.

#include "util/shared_library.h"

namespace rocm_dmabuf::uct::abi {

/// The releases that the project is tested with.
inline constexpr unsigned oldest_minor = 16;
inline constexpr unsigned newest_minor = 23;
inline constexpr const char *known_releases = "1.16 to 1.23";

struct version {
    unsigned major = 0;
    unsigned minor = 0;
    unsigned patch = 0;

    bool is_known() const
    {
        return major == 1 && minor >= oldest_minor && minor <= newest_minor;
    }

    std::string text() const
    {
        return std::to_string(major) + "." + std::to_string(minor) + "." +
               std::to_string(patch);
    }
};

/// Throws if that is no libucp.
inline version version_of(const shared_library &libucp)
{
    void (*get)(unsigned *, unsigned *, unsigned *) = nullptr;
    libucp.require("ucp_get_version", get);
    version stated;
    get(&stated.major, &stated.minor, &stated.patch);
    return stated;
}

} // namespace rocm_dmabuf::uct::abi
