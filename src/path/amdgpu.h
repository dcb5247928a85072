// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "path/evidence.h"
#include "path/kernel.h"

#include <array>
#include <optional>
#include <string_view>

namespace rocm_dmabuf::path {

using version = std::array<unsigned, 4>;

/// The two to four numbers that the text starts with. The rest are 0.
std::optional<version> parse_version(std::string_view text);

/// What the driver does with pinned buffers, as far as the version of AMD's own
/// build, or else the kernel's release, tells.
amdgpu_evidence read_amdgpu(const kernel_location &kernel);

} // namespace rocm_dmabuf::path
