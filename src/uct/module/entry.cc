// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// How the module meets UCX and ROCr. It may be preloaded into every process of
// a shell, so it does nothing until a UCX starts.

#include "rocm/runtime/driver.h"
#include "uct/abi/layout.h"
#include "uct/abi/lists.h"
#include "uct/abi/ucx_copy.h"
#include "uct/abi/version.h"
#include "uct/base/domain.h"
#include "uct/base/gpu_state.h"
#include "uct/base/gpu_warnings.h"
#include "uct/base/status.h"
#include "uct/module/components.h"
#include "util/fork.h"
#include "util/mutex.h"

#include <algorithm>

namespace rocm_dmabuf::uct {
namespace {

using abi::ucx_copy;

/// Nothing under this lock may call the dynamic loader, since a constructor
/// takes it under the loader's.
ranked_mutex meeting{lock_rank::meeting};

struct acquaintances {
    std::vector<ucx_copy> met;
    std::optional<std::string> served;
};

// Never destroyed, which also keeps those copies loaded.
acquaintances &known() REQUIRES(meeting)
{
    static auto *const all = new acquaintances;
    return *all;
}

bool has_met(const ucx_copy &copy) REQUIRES(meeting)
{
    return std::count(known().met.begin(), known().met.end(), copy) != 0;
}

bool has_our_component(const abi::binding &bound)
{
    return abi::find_component(*bound.uct_components_list, component_name) !=
           nullptr;
}

// A wheel may hold a file of this module that serves its UCX alone.
bool brings_own_module(const ucx_copy &copy, const abi::binding &bound)
{
    decltype(&::uct_release_component_list) release = nullptr;
    copy.symbols().require("uct_release_component_list", release);
    uct_component_h *list = nullptr;
    unsigned count = 0;
    if (copy.query_components(&list, &count) == UCS_OK) {
        release(list);
    }
    return has_our_component(bound);
}

/// Serves the first copy of UCX whose layout fits. Any other gets one message,
/// in its own log, if the process uses ROCr. `may_load` is false where UCX
/// is loading its modules.
void meet(const ucx_copy &copy, bool may_load)
{
    if (const lock_guard lock(meeting); has_met(copy)) {
        return;
    }
    const bool has_driver = rocm::has_driver();
    const abi::logger log(copy.symbols());
    abi::binding bound;
    abi::layout layout;
    std::string refusal;
    try {
        bound = abi::binding(copy.symbols());
        layout = abi::observe_layout(copy.symbols(), bound);
    } catch (const error &failure) {
        refusal = "it cannot serve the UCX of " + copy.path() + ": " +
                  failure.what() + "; use a release from " +
                  abi::known_releases;
    }

    std::optional<std::string> rival;
    {
        const lock_guard lock(meeting);
        if (has_met(copy)) {
            return;
        }
        known().met.push_back(copy);
        rival = known().served;
        if (refusal.empty() && !rival && !has_our_component(bound)) {
            known().served = copy.path();
            ucx = bound;
            abi::ucx_layout = layout;
            add_components(has_driver);
            return;
        }
    }
    if (refusal.empty() && rival && is_enabled() &&
        !(may_load ? brings_own_module(copy, bound)
                   : has_our_component(bound))) {
        refusal = "it serves the UCX of " + *rival +
                  " already, and not also the second copy of UCX in " +
                  copy.path() +
                  "; that one cannot move GPU memory through the plugin, so "
                  "have the process use one UCX";
    }
    if (!refusal.empty() && has_driver) {
        warn_gpu_users(log, "disabled: " + refusal);
    }
}

void try_to_meet(const std::optional<ucx_copy> &copy, bool may_load) noexcept
{
    try {
        if (copy) {
            meet(*copy, may_load);
        }
    } catch (const std::exception &failure) {
        // Unless a UCX is served, there is no log to say it in.
        if (ucx.ucs_log_dispatch != nullptr) {
            report("disabled", failure, UCS_LOG_LEVEL_ERROR);
        }
    }
}

// For a module that comes after UCX, where no call would reach it: one that a
// program opens or links, or that a bundle's libucp depends on.
[[gnu::constructor]] void on_load() noexcept
{
    const void *hook = shared_library::global().find("uct_query_components");
    if (file_holding(hook) != file_holding(&meeting)) {
        try_to_meet(ucx_copy::loaded_before(&meeting), false);
    }
}

} // namespace
} // namespace rocm_dmabuf::uct

#pragma GCC visibility push(default)
extern "C" {

/// Every user of UCX calls this first, so a preloaded module wakes here.
ucs_status_t uct_query_components(uct_component_h **components_p,
                                  unsigned *num_components_p)
{
    using namespace rocm_dmabuf::uct;
    try {
        const auto asked = ucx_copy::called_from(__builtin_return_address(0));
        try_to_meet(asked, true);
        return asked ? asked->query_components(components_p, num_components_p)
                     : UCS_ERR_UNSUPPORTED;
    } catch (const std::exception &) {
        return UCS_ERR_NO_MEMORY;
    }
}

/// UCX calls this in each module that it loads.
ucs_status_t ucs_module_global_init() noexcept
{
    using namespace rocm_dmabuf::uct;
    try_to_meet(ucx_copy::around_libucs(__builtin_return_address(0)), false);
    return UCS_OK;
}

/// Any ROCr that starts takes each loaded file with this symbol for a tool, the
/// lowest value first. A tool that came after us could allocate from inside
/// hsa_init, where our hooks must not call that.
/// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/runtime.cpp#L2137
extern const uint32_t HSA_AMD_TOOL_PRIORITY = 1U << 31;

bool OnLoad(HsaApiTable *table, uint64_t /*version*/, uint64_t /*failures*/,
            const char *const * /*failed_tools*/) noexcept
{
    using namespace rocm_dmabuf::uct;
    if (!rocm_dmabuf::in_forked_child) {
        warn_at_first_allocation(*table);
    }
    gpu_state::on_rocr_start(table);
    return true;
}

void OnUnload() noexcept
{
    rocm_dmabuf::uct::gpu_state::on_rocr_stop();
}
}
#pragma GCC visibility pop
