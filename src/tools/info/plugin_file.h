// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>

namespace rocm_dmabuf::info {

inline constexpr const char *module_name = "rocmdmabuf";
inline constexpr const char *plugin_file_name = "libuct_rocmdmabuf.so.0";

/// The plugin that was built or installed with this program; empty if gone.
std::string find_plugin_file();

} // namespace rocm_dmabuf::info
