// SPDX-License-Identifier: BSD-3-Clause
#pragma once

namespace rocm_dmabuf::uct {

/// Adds the components to the UCX that is served, unless a setting forbids it.
/// Without a GPU driver, their settings are not listed.
void add_components(bool has_driver);

/// Whether `add_components` has added them.
bool is_enabled();

} // namespace rocm_dmabuf::uct
