// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The plugin's patches as a rank sees them, and ways to make its UCX unfit for
// them. Those must be taken before UCX starts.

#include <map>
#include <set>
#include <string>

namespace rocm_dmabuf::test {

using names = std::set<std::string>;

/// The patches that UCX_ROCM_DMABUF_PATCHES can turn off.
inline constexpr const char *optional_patches[] = {
    "spans",           "ucp_queries", "wire_up",   "reveal_keys", "hide_keys",
    "rendezvous_keys", "mixed_iov",   "estimates", "lane_ratings"};

/// As the plugin tells them to rocm-dmabuf-info.
names patches_in_state(const std::string &state);

/// The functions that libucp calls in the plugin, but for the plugin's entry.
names redirected_imports();

/// Leaves libucp with no import of those functions that could be redirected, as
/// -Bsymbolic-functions does. The job needs LD_BIND_NOW.
void remove_imports(const names &functions);

/// Makes one caller in libucp bypass the import that the others keep using, as
/// a compiler may within one source file. The job needs LD_BIND_NOW.
void call_directly(const char *caller, const char *function);

/// Overwrites the start of a function of a library that is loaded. Returns
/// what was there.
std::string replace_code(const char *library, const char *function,
                         const std::string &code);

} // namespace rocm_dmabuf::test
