// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/module/patching.h"

#include "uct/base/gpu_state.h"
#include "uct/base/gpu_warnings.h"
#include "uct/base/plugin.h"
#include "uct/base/status.h"
#include "uct/module/memory_events.h"
#include "uct/module/patches.h"
#include "uct/module/rocr_hooks.h"
#include "util/plugin_facts.h"

#include <algorithm>
#include <map>
#include <sstream>

namespace rocm_dmabuf::uct {
namespace {

using moment = patch_row::moment;

enum class state { unused, off, failed, ready, on };
constexpr std::array state_names{facts::patch_unused, facts::patch_off,
                                 facts::patch_failed, facts::patch_ready,
                                 facts::patch_on};

struct standing {
    state now = state::unused;
    std::string reason = "the plugin is not active";
};

ranked_mutex mutex;

// Never destroyed, since ROCr may start during exit.
std::map<patch, standing> &standings() REQUIRES(mutex)
{
    static auto *const all = new std::map<patch, standing>;
    return *all;
}

standing standing_of(patch id)
{
    const lock_guard lock(mutex);
    return standings()[id];
}

void set(patch id, state now, const std::string &reason = {})
{
    const lock_guard lock(mutex);
    standings()[id] = {now, reason};
    if (now == state::ready || now == state::on) {
        usable_patches |= bit_of(id);
    } else {
        usable_patches &= ~bit_of(id);
    }
}

/// Those that UCX_ROCM_DMABUF_PATCHES turns off. A wrong name costs only
/// itself.
uint32_t read_unwanted(const std::string &setting)
{
    uint32_t optional = 0;
    std::string names;
    for (const patch_row &row : patch_table()) {
        if (row.kind == patch_row::role::optional) {
            optional |= bit_of(row.id);
            names += (names.empty() ? "" : ", ") + std::string(row.name);
        }
    }
    if (setting[0] != '^') {
        return setting == "core" ? optional : 0;
    }
    uint32_t unwanted = 0;
    std::istringstream list(setting.substr(1));
    for (std::string name; std::getline(list, name, ',');) {
        const auto row = std::find_if(
            patch_table().begin(), patch_table().end(),
            [&](const patch_row &each) { return each.name == name; });
        const bool is_known = row != patch_table().end();
        if (is_known && (optional & bit_of(row->id)) != 0) {
            unwanted |= bit_of(row->id);
        } else {
            PLUGIN_LOG(UCS_LOG_LEVEL_ERROR,
                       "UCX_ROCM_DMABUF_PATCHES cannot turn off '%.100s': %s; "
                       "it takes %s",
                       name.c_str(),
                       is_known ? "right bytes depend on it"
                                : "there is no such patch",
                       names.c_str());
        }
    }
    return unwanted;
}

/// Nothing if the row may go on to its check.
std::optional<standing> obstacle_to(const patch_row &row, uint32_t unwanted)
{
    const plugin &shared = plugin::get();
    if ((unwanted & bit_of(row.id)) != 0) {
        return {
            {state::off, "UCX_ROCM_DMABUF_PATCHES=" + shared.settings.patches}};
    }
    if (row.where == patch_row::nodes::with_gpu && !shared.may_have_gpu()) {
        return {{state::unused, "the process can use no GPU"}};
    }
    for (const patch_row &other : patch_table()) {
        if ((row.needs & bit_of(other.id)) != 0 && !has_patch(other.id)) {
            return {{standing_of(other.id).now,
                     std::string("it needs ") + other.name}};
        }
    }
    return std::nullopt;
}

void install(const patch_row &row)
{
    if (row.install != nullptr) {
        row.install();
    }
    if (row.when != moment::at_rocr_start) {
        set(row.id, state::on);
    }
}

void check_and_install(const patch_row &row)
{
    try {
        if (row.check != nullptr) {
            row.check();
        }
        set(row.id, state::ready,
            row.when == moment::at_rocr_start
                ? "ROCr has not started"
                : "the process has no GPU memory yet");
        if (row.when != moment::at_gpu_memory) {
            install(row);
        }
    } catch (const error &failure) {
        const bool is_needless = failure.kind() == error_kind::no_device &&
                                 row.when != moment::at_rocr_start;
        set(row.id, is_needless ? state::unused : state::failed,
            failure.what());
    }
}

/// One line for all that have just failed, since they mostly share a cause.
void warn_of(const std::vector<const patch_row *> &failed)
{
    std::string list;
    for (const patch_row *row : failed) {
        list += (list.empty() ? "" : ", ") + std::string(row->name) + " (" +
                standing_of(row->id).reason + ")";
    }
    if (!list.empty()) {
        warn_gpu_users(ucx, "these patches do not fit this UCX, so the plugin "
                            "does without them: " +
                                list + ". rocm-dmabuf-info says what is lost");
    }
}

std::atomic<bool> has_gpu_memory;

// The application may allocate under the dynamic loader's lock, so nothing
// under this one may need that.
void install_for_gpu_memory()
{
    static ranked_mutex late{lock_rank::late_patching};
    std::vector<const patch_row *> failed;
    {
        const lock_guard lock(late);
        has_gpu_memory = true;
        for (const patch_row &row : patch_table()) {
            try {
                if (row.when == moment::at_gpu_memory &&
                    standing_of(row.id).now == state::ready) {
                    install(row);
                }
            } catch (const error &failure) {
                set(row.id, state::failed, failure.what());
                failed.push_back(&row);
            }
        }
    }
    warn_of(failed);
}

void install_in_rocr(rocm::api &hsa, rocm::tracker_source *memory)
{
    try {
        set(patch::rocr_hooks, state::on,
            hook_rocr(hsa, memory, plugin::get().settings.hooks));
    } catch (const error &failure) {
        set(patch::rocr_hooks, state::failed, failure.what());
        throw;
    }
}

} // namespace

bool apply_patches()
{
    static ranked_mutex loading{lock_rank::patching};
    static bool is_disabled = false;
    const lock_guard lock(loading);
    static const uint32_t unwanted =
        read_unwanted(plugin::get().settings.patches);
    std::vector<const patch_row *> failed;
    for (const patch_row &row : patch_table()) {
        if (is_disabled || standing_of(row.id).now != state::unused) {
            continue;
        }
        if (const auto obstacle = obstacle_to(row, unwanted)) {
            set(row.id, obstacle->now, obstacle->reason);
        } else {
            check_and_install(row);
        }
        const standing result = standing_of(row.id);
        if (result.now == state::failed && row.id == patch::rocr_hooks) {
            is_disabled = true;
            warn_gpu_users(ucx, "disabled: " + result.reason);
        } else if (result.now == state::failed) {
            failed.push_back(&row);
        }
    }
    warn_of(failed);
    if (has_gpu_memory) {
        install_for_gpu_memory();
    }
    return !is_disabled;
}

void watch_rocr()
{
    gpu_state::watch_rocr(
        {install_in_rocr, install_for_gpu_memory, raise_memory_events});
}

std::vector<patch_report> patch_reports()
{
    std::vector<patch_report> reports;
    for (const patch_row &row : patch_table()) {
        const standing known = standing_of(row.id);
        reports.push_back({row.name,
                           state_names.at(static_cast<size_t>(known.now)),
                           known.reason, row.buys});
    }
    return reports;
}

} // namespace rocm_dmabuf::uct
