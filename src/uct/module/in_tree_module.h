// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// UCX's own ROCm module, which the plugin supersedes.

namespace rocm_dmabuf::uct {

/// Throws `no_device` if this UCX has not loaded it.
void find_in_tree_module();

/// Makes its components report no memory domain. They would start ROCr as soon
/// as they are asked.
/// https://github.com/openucx/ucx/blob/v1.22.0/src/uct/rocm/base/rocm_base.c#L372
void supersede_components();

/// Keeps its hooks in ROCr, which would repeat our events, from being
/// installed. Hooks that are in place already stay.
void supersede_event_installer();

/// Takes a component's settings out of the list that `ucx_info -c` prints,
/// where they would stand beside ours of the same names.
void unlist_in_tree_settings(const char *name);

} // namespace rocm_dmabuf::uct
