// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "uct/abi/declarations.h"

namespace rocm_dmabuf::uct {

inline constexpr const char *component_name = "rocm_dmabuf";
/// Of the component of UCX's own that this one supersedes.
inline constexpr const char *in_tree_name = "rocm_cpy";

/// Adds the components to the UCX that is served, unless a setting forbids it.
/// Without a GPU driver, their settings are not listed.
void add_components(bool has_driver);

/// Whether it is one of them, whose domains are each an `own_domain`.
bool is_own(const abi::component *component);

/// Whether `add_components` has added them.
bool is_enabled();

} // namespace rocm_dmabuf::uct
