// SPDX-License-Identifier: BSD-3-Clause
#pragma once

namespace rocm_dmabuf::uct {

inline constexpr const char *component_name = "rocm_dmabuf";
/// Of the component of UCX's own that this one supersedes.
inline constexpr const char *in_tree_name = "rocm_cpy";

/// Adds the components to the UCX that is served, unless a setting forbids it.
/// ROCr is left alone until that UCX asks for a memory domain. Without a GPU
/// driver, only what it takes to talk to peers that have one is served.
void add_components(bool with_driver);

/// Whether `add_components` has added them.
bool is_enabled();

} // namespace rocm_dmabuf::uct
