// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/info/child.h"
#include "uct/abi/binding.h"

#include <ucp/api/ucp.h>

#include <map>
#include <memory>
#include <string>

#define UCX_FUNCTIONS(X)                                                       \
    X(ucp_config_modify)                                                       \
    X(ucp_config_read)                                                         \
    X(ucp_config_release)                                                      \
    X(ucp_init_version)                                                        \
    X(ucp_cleanup)                                                             \
    X(ucp_context_print_info)                                                  \
    X(ucp_mem_map)                                                             \
    X(ucp_mem_unmap)                                                           \
    X(ucp_worker_create)                                                       \
    X(ucp_worker_destroy)                                                      \
    X(ucp_worker_get_address)                                                  \
    X(ucp_worker_release_address)                                              \
    X(ucp_worker_progress)                                                     \
    X(ucp_ep_create)                                                           \
    X(ucp_tag_send_nbx)                                                        \
    X(ucp_tag_recv_nbx)                                                        \
    X(ucp_request_check_status)                                                \
    X(ucp_request_free)                                                        \
    X(uct_query_components)                                                    \
    X(uct_release_component_list)                                              \
    X(ucs_config_parser_fill_opts)                                             \
    X(ucs_global_opts_get_value)                                               \
    X(ucs_status_string)                                                       \
    X(ucs_string_buffer_init)                                                  \
    X(ucs_string_buffer_cleanup)                                               \
    X(ucs_string_buffer_cstr)                                                  \
    X(ucs_vfs_path_read_file)

namespace rocm_dmabuf::info {

template <typename Handle>
using ucx_owner =
    std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>;

/// The file in a wheel's folder that matches a pattern; empty if none does.
std::string find_in_bundle(const std::string &folder, const char *pattern);

/// A UCX, loaded for good into a child, whose log goes to the parent.
class ucx_library {
public:
    /// That of a wheel's folder. Without one it is the first in
    /// LD_LIBRARY_PATH, else the one that this program was built with, else the
    /// system's. Throws if there is none. The functions are not yet set.
    ucx_library(const std::string &bundle, const send_result &send);

    /// Fills in the functions. Throws if one is missing.
    void bind();

    /// Throws an error that says what failed and UCX's reason.
    void check(ucs_status_t status, const std::string &what) const;

    /// Starts UCP on the user's settings, with some replaced.
    ucx_owner<ucp_context_h>
    start(const std::map<std::string, std::string> &replaced = {}) const;

    std::string file;
    std::string version;

    UCX_FUNCTIONS(UCX_DECLARE)
};

} // namespace rocm_dmabuf::info
