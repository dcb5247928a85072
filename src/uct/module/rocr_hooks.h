// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/hooks/hooks.h"
#include "uct/base/settings.h"

namespace rocm_dmabuf::uct {

/// Makes ROCr's allocation calls report to the tracker, once there is one.
/// Returns why it took the weaker method, if it did so by itself.
std::string hook_rocr(rocm::api &hsa, rocm::tracker_source *memory,
                      hook_method method);

} // namespace rocm_dmabuf::uct
