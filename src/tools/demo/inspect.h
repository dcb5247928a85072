// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/common/ucx_api.h"

namespace rocm_dmabuf::demo {

/// Throws, with advice, if UCX has not loaded the plugin.
void require_plugin(const tools::ucx_api &ucx);

/// Asks the plugin about a range, as UCP does, and prints the answer.
void print_mem_query(const tools::ucx_api &ucx, const void *address,
                     size_t length);

/// Prints the endpoint's transports, and the path that the bytes have taken.
void print_path(const tools::ucx_api &ucx, ucp_ep_h endpoint);

} // namespace rocm_dmabuf::demo
