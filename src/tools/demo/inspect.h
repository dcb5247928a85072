// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace rocm_dmabuf::demo {

/// Throws, with advice, if UCX has not loaded the plugin.
void require_plugin();

/// Asks the plugin about a range, as UCP does, and prints the answer.
void print_mem_query(const void *address, size_t length);

/// One of the plugin's counters, for this process. Needs a UCP context.
uint64_t read_counter(const std::string &name);

} // namespace rocm_dmabuf::demo
