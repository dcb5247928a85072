// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/module.h"

#include "uct/abi/adapters.h"
#include "uct/domain.h"
#include "uct/patches/patches.h"
#include "uct/plugin.h"
#include "uct/status.h"

#include <cstdio>

namespace rocm_dmabuf::uct {
namespace {

struct registration {
    abi::component component;
    abi::tl transport;
};

constexpr const char *in_tree_name = "rocm_cpy";

const module_settings *settings;
registration copy;
registration ipc;

// UCX asks once every module is loaded, and asks us first.
ucs_status_t query_md_resources(abi::component *component,
                                uct_md_resource_desc_t **list,
                                unsigned *count) noexcept
{
    return guarded("cannot start", [&] {
        const plugin *active = plugin::activate(*settings);
        if (active == nullptr ||
            (component == &ipc.component && !active->can_share())) {
            *list = nullptr;
            *count = 0;
            return UCS_OK;
        }
        const ucs_status_t status =
            ucx.uct_md_query_single_md_resource(component, list, count);
        // UCP finds the domain of that setting by its name alone.
        // https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_worker.c#L1300
        if (status == UCS_OK && component == &copy.component &&
            read_ucp_settings().measures_from_rocm) {
            std::snprintf((*list)->md_name, sizeof((*list)->md_name), "%s",
                          in_tree_name);
        }
        return status;
    });
}

// The devices keep the names that UCX_ACC_DEVICES settings already use.
ucs_status_t query_devices(abi::md *md, abi::tl_device **list,
                           unsigned *count) noexcept
{
    return guarded("cannot list the devices", [&] {
        const plugin &shared = plugin::get();
        return ucx.uct_single_device_resource(
            md, md->component == &ipc.component ? "rocm_ipc" : in_tree_name,
            UCT_DEVICE_TYPE_ACC,
            shared.devices.id_of(shared.memory.gpu_in_use()), list, count);
    });
}

// Our settings go first, so that `ucx_info -c` reads them, and thereby unlists
// their in-tree namesakes, before it gets to those.
void list_settings(ucs_config_global_list_entry_t &table)
{
    ucs_list_add_head(ucx.ucs_config_global_list, &table.list);
}

void add(registration &added, const char *name, const char *transport_name,
         void (*define)(abi::component &, abi::tl &))
{
    abi::component &component = added.component;
    std::snprintf(component.name, sizeof(component.name), "%s", name);
    component.query_md_resources = query_md_resources;
    component.cm_open = abi::refuse;
    component.rkey_ptr = abi::refuse;
    component.rkey_release = [](abi::component *, uct_rkey_t, void *) {
        return UCS_OK;
    };
    component.rkey_compare = ucx.uct_base_rkey_compare;
    component.cm_config = {"", "", nullptr, 0, {}, 0};
    component.md_vfs_init = [](abi::md *) {};

    abi::tl &transport = added.transport;
    std::snprintf(transport.name, sizeof(transport.name), "%s", transport_name);
    transport.query_devices = query_devices;
    define(component, transport);

    ucs_list_head_init(&component.tl_list);
    ucs_list_add_tail(&component.tl_list, &transport.list);
    list_settings(transport.config);
    list_settings(component.md_config);
    // UCP asks only the first detector and the first dma-buf provider.
    // https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_context.c#L2074
    ucs_list_add_head(ucx.uct_components_list, &component.list);
}

} // namespace

void add_components()
{
    settings = new module_settings(read_module_settings());
    if (settings->enable) {
        on_settings_read = patches::unlist_in_tree_settings;
        list_settings(module_table());
        add(ipc, "rocm_dmabuf_ipc", "rocm_ipc", define_ipc_component);
        add(copy, component_name, "rocm_copy", define_copy_component);
    }
}

bool is_enabled()
{
    return settings != nullptr && settings->enable;
}

} // namespace rocm_dmabuf::uct
