// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/info/child.h"
#include "util/shared_library.h"

namespace rocm_dmabuf::info {

/// What UCX has logged in a child, whatever the user's UCX_LOG_LEVEL and
/// UCX_LOG_FILE say. The plugin's lines lack their prefix.
struct ucx_log {
    words ucx_warnings; ///< and errors
    /// Without those about a NIC's path, which the report has as problems.
    words plugin_warnings;

    static ucx_log of(const child_outcome &outcome);
};

/// For a child, once. UCX still prints what the user has asked for.
void watch_log(const shared_library &libucs, const send_result &send);

/// For such a child: the files of settings that UCX reads.
words find_config_files();

} // namespace rocm_dmabuf::info
