// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// With LD_PRELOAD, UCX logs and starts threads from library constructors. What
// guards the program against that runs even before those.

namespace rocm_dmabuf::info {

/// The standard output that the program was given. Whatever else is written
/// there, such as UCX's log, goes to standard error.
int result_fd();

} // namespace rocm_dmabuf::info
