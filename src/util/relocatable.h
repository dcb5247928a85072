// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>

namespace rocm_dmabuf {

/// For a literal that holds a path from configure. conda shortens such paths
/// inside the binary as it installs, so the compiler must not count the length.
inline std::string relocatable(const char *volatile literal)
{
    return static_cast<const char *>(literal);
}

} // namespace rocm_dmabuf
