// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/module/rocr_hooks.h"

#include "rocm/hooks/dispatch_tables.h"
#include "uct/abi/adapters.h"
#include "uct/base/status.h"

namespace rocm_dmabuf::uct {
namespace {

// UCM keeps the patches in a list, to apply them to later libraries too.
void patch_relocations(const std::vector<rocm::hook> &hooks)
{
    static auto *const patches = new abi::reloc_patch[hooks.size()]();
    for (size_t i = 0; i < hooks.size(); ++i) {
        patches[i].symbol = hooks[i].name;
        patches[i].value = hooks[i].replacement;
        const ucs_status_t status = ucx.ucm_reloc_modify(&patches[i]);
        if (status != UCS_OK) {
            throw error(error_kind::unsupported,
                        std::string("cannot hook ") + hooks[i].name + ": " +
                            ucx.ucs_status_string(status));
        }
    }
}

bool divert(void *function, void *replacement)
{
    return ucx.ucm_bistro_patch(function, replacement, "hsa_init", nullptr,
                                nullptr) == UCS_OK;
}

} // namespace

std::string hook_rocr(rocm::api &hsa, rocm::tracker_source *memory,
                      hook_method method)
{
    const std::vector<rocm::hook> hooks = rocm::make_hooks(hsa, memory);
    std::string problem;
    if (method != hook_method::reloc) {
        if (rocm::patch_dispatch_tables(hsa, hooks, divert)) {
            return {};
        }
        problem = "cannot find the dispatch tables of " + hsa.library_path;
        if (method == hook_method::table) {
            throw error(error_kind::unsupported, problem);
        }
        problem += "; hooking relocations, which misses callers that use dlsym";
        PLUGIN_LOG(UCS_LOG_LEVEL_DIAG, "%s", problem.c_str());
    }
    patch_relocations(hooks);
    return problem;
}

} // namespace rocm_dmabuf::uct
