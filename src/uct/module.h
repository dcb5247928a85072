// SPDX-License-Identifier: BSD-3-Clause
#pragma once

namespace rocm_dmabuf::uct {

inline constexpr const char *component_name = "rocm_dmabuf";

/// Adds the components to the UCX that is served, unless a setting forbids it.
/// ROCr is left alone until that UCX asks for a memory domain.
void add_components();

/// Whether `add_components` has added them.
bool is_enabled();

} // namespace rocm_dmabuf::uct
