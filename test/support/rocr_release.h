// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <dlfcn.h>

namespace rocm_dmabuf::test {

// Of the ROCr that the program links.

/// Earlier ones ignore HSA_ENABLE_IPC_MODE_LEGACY=0.
inline bool rocm_is_6_3_or_later()
{
    return dlsym(RTLD_DEFAULT, "hsa_amd_enable_logging") != nullptr;
}

inline bool rocm_is_7_or_later()
{
    return dlsym(RTLD_DEFAULT, "hsa_amd_portable_export_dmabuf_v2") != nullptr;
}

/// Those keep nothing of an imported VMM handle but its descriptor.
inline bool rocr_is_1_21_or_later()
{
    return dlsym(RTLD_DEFAULT, "hsa_amd_interop_map_buffer_with_size") !=
           nullptr;
}

} // namespace rocm_dmabuf::test
