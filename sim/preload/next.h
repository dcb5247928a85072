// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <dlfcn.h>

namespace rocm_dmabuf::sim {

/// The definition that one of this library's functions hides.
template <typename function>
function *next_definition(function *, const char *name)
{
    return reinterpret_cast<function *>(dlsym(RTLD_NEXT, name));
}

} // namespace rocm_dmabuf::sim
