// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>

namespace rocm_dmabuf::uct::abi {

/// Empty if the module may register with the UCX that it is bound to, else the
/// reason. Uses none of the declarations that it vouches for.
std::string find_mismatch();

} // namespace rocm_dmabuf::uct::abi
