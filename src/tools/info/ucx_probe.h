// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/info/words.h"

#include <string>

namespace rocm_dmabuf::info {

/// What happened when UCX was started with the user's settings.
struct ucx_facts {
    std::string version; ///< Empty if no UCX could be loaded.
    std::string library;
    std::string verbs_library; ///< The libibverbs that UCX loaded, if any.
    std::string failure; ///< Why ucp_init did not succeed; empty if it did.
    words messages;      ///< What UCX printed.

    std::string refusal; ///< Why the plugin cannot serve it; empty if it can.
    bool has_plugin_path = false;

    /// Settings as UCX sees them, so ucx.conf counts.
    std::string plugin_path;
    std::string modules = "all";
    std::string tls = "all";
    std::string gpu_direct_rdma;
    std::string dmabuf;
    std::string enable;
    std::string rocr_library;
    std::string preload;

    std::string loaded_plugin; ///< The file; empty if UCX did not load it.
    std::string load_error;    ///< Why it cannot be loaded at all.
    words plugin_transports;   ///< Those of the plugin that UCP selected.
    words ports;               ///< Devices that UCP selected, as "mlx5_0:1".

    bool is_supported() const { return !version.empty() && refusal.empty(); }

    /// "1.22" of "1.22.0".
    std::string series() const;

    /// The ports of one RDMA device among `ports`.
    words ports_of(const std::string &nic_name) const;
};

/// Starts UCX in a child process, which may crash without harm.
ucx_facts probe_ucx(const std::string &plugin_file);

} // namespace rocm_dmabuf::info
