// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/module/in_tree_module.h"

#include "uct/abi/adapters.h"
#include "uct/base/domain.h"
#include "uct/base/plugin.h"
#include "util/mutex.h"

namespace rocm_dmabuf::uct {
namespace {

// It stays a valid link, since its owner unlinks it again at exit.
void unlist(ucs_config_global_list_entry_t &table)
{
    if (table.list.next != nullptr) {
        ucs_list_del(&table.list);
        ucs_list_head_init(&table.list);
    }
}

void supersede_component(const char *name)
{
    if (abi::component *in_tree =
            abi::find_component(*ucx.uct_components_list, name)) {
        in_tree->query_md_resources = report_no_domain;
    }
}

} // namespace

void find_in_tree_module()
{
    if (abi::find_component(*ucx.uct_components_list, in_tree_name) ==
        nullptr) {
        throw error(error_kind::no_device, "UCX has no ROCm module of its own");
    }
}

void supersede_components()
{
    supersede_component(in_tree_name);
    if (plugin::get().shares) {
        supersede_component("rocm_ipc");
    }
}

void supersede_event_installer()
{
    abi::for_each_in<abi::event_installer>(
        *ucx.ucm_event_installer_list, [](abi::event_installer &each) {
            if (path_holding(&each).find("/libucm_rocm.so") !=
                std::string::npos) {
                each.install = [](int /*events*/) { return UCS_OK; };
                each.get_existing_alloc = [](abi::event_handler *) {};
            }
        });
}

void unlist_in_tree_settings(const char *name)
{
    static ranked_mutex mutex;
    const lock_guard lock(mutex);
    if (abi::component *in_tree =
            abi::find_component(*ucx.uct_components_list, name)) {
        unlist(in_tree->md_config);
        abi::for_each_in<abi::tl>(in_tree->tl_list, [](abi::tl &transport) {
            unlist(transport.config);
        });
    }
}

} // namespace rocm_dmabuf::uct
