// SPDX-License-Identifier: BSD-3-Clause
// The files in which amdgpu tells how much memory lies where.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace rocm_dmabuf::sim {

/// The text of a render node's fdinfo, or of a GPU's mem_info_vram_used or
/// mem_info_gtt_used, if the file is one of those. `name` is the path that the
/// program gave, and `real` the file that would be opened.
std::optional<std::string> memory_figures(std::string_view name,
                                          const char *real);

} // namespace rocm_dmabuf::sim
