// SPDX-License-Identifier: BSD-3-Clause
#pragma once

namespace rocm_dmabuf::uct::patches {

/// Makes one library's calls of a function in another go to `replacement`.
/// `inside` is any address in the calling library. Throws if that fails.
void redirect_import(const void *inside, const char *function,
                     void *replacement);
/// The same, but returns false where that would throw for want of a call.
bool redirect_any_import(const void *inside, const char *function,
                         void *replacement);

} // namespace rocm_dmabuf::uct::patches
