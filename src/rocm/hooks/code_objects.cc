// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/hooks/code_objects.h"

#include <hsa/hsa_ven_amd_loader.h>

namespace rocm_dmabuf::rocm {

std::vector<uintptr_t> load_addresses(const api &hsa, hsa_executable_t program)
{
    struct search {
        hsa_ven_amd_loader_1_01_pfn_t loader;
        std::vector<uintptr_t> found;
    } state{};
    hsa.check(hsa.hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER,
                                                       1, sizeof(state.loader),
                                                       &state.loader),
              "cannot reach ROCr's loader");
    const auto note = [](hsa_executable_t /*program*/,
                         hsa_loaded_code_object_t object, void *data) {
        auto &[loader, found] = *static_cast<search *>(data);
        uint64_t base = 0;
        if (loader.hsa_ven_amd_loader_loaded_code_object_get_info(
                object, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE,
                &base) == HSA_STATUS_SUCCESS) {
            found.push_back(base);
        }
        return HSA_STATUS_SUCCESS;
    };
    hsa.check(
        state.loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects(
            program, note, &state),
        "cannot list a program's code objects");
    return std::move(state.found);
}

} // namespace rocm_dmabuf::rocm
