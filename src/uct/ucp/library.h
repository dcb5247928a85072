// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/shared_library.h"

namespace rocm_dmabuf::uct::ucp {

/// The libucp that is linked with the UCX that is served. Null while there is
/// none.
const shared_library *find_library();

/// The same, but throws `no_device` in place of null.
const shared_library &library();

/// For a patch that assumes what no check can show.
void require_tested_release();

/// For a patch that finds, at its work, that such an assumption is wrong.
void warn_of_misfit(const char *patch);

} // namespace rocm_dmabuf::uct::ucp
