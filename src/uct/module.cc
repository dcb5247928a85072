// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/module.h"

#include "uct/abi/adapters.h"
#include "uct/domain.h"
#include "uct/patches/patches.h"
#include "uct/plugin.h"
#include "uct/setting_types.h"
#include "uct/status.h"
#include "util/fork.h"

#include <cstdio>

namespace rocm_dmabuf::uct {
namespace {

struct registration {
    abi::component component;
    abi::tl transport;
    /// Those that UCX's own module has keep their names, for UCX_ACC_DEVICES.
    const char *device;
};

const module_settings *settings;
registration copy{{}, {}, in_tree_name};
registration ipc{{}, {}, "rocm_ipc"};
registration cma{{}, {}, "rocm_cma"};
registration stand_in{{}, {}, in_tree_name};

bool has_driver;

// A rank with no GPU of its own can still read a peer's ranges.
void read_spans()
{
    if (settings->spans != span_mode::no && !in_forked_child) {
        static std::once_flag once;
        std::call_once(once, patches::read_key_tables);
    }
    if (!in_forked_child) {
        patches::patch_ucp_keys(settings->spans);
    }
}

bool ucx_has_domain(const char *name)
{
    uct_component_attr_t attr{};
    attr.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
    auto *component = reinterpret_cast<uct_component_h>(
        abi::find_component(*ucx.uct_components_list, name));
    return component != nullptr &&
           ucx.uct_component_query(component, &attr) == UCS_OK &&
           attr.md_resource_count != 0;
}

// Two of the domains are of use only to UCP, so nobody else is shown them.
bool has_domain(const abi::component *component)
{
    const plugin *active = has_driver ? plugin::activate(*settings) : nullptr;
    if (component == &stand_in.component) {
        return active == nullptr && !in_forked_child &&
               patches::ucp_is_asking() && !ucx_has_domain(in_tree_name);
    }
    if (active == nullptr || component == &copy.component) {
        return active != nullptr;
    }
    if (component == &ipc.component) {
        return active->shares;
    }
    // UCX's cma has tried the system calls, and asked Yama to allow them.
    return active->shares && patches::ucp_is_asking() &&
           ucp_settings::newer_protocols() && ucx_has_domain("cma");
}

// UCX asks once every module is loaded, and asks us first.
ucs_status_t query_md_resources(abi::component *component,
                                uct_md_resource_desc_t **list,
                                unsigned *count) noexcept
{
    return guarded("cannot start", [&] {
        if (component == &copy.component) {
            read_spans();
            patches::patch_ucp_queries();
        }
        if (!has_domain(component)) {
            // Without a GPU, UCX's own would only make peers warn of it.
            if (component == &ipc.component && plugin::saw_no_gpu() &&
                patches::ucp_is_asking()) {
                patches::supersede_component("rocm_ipc");
            }
            *list = nullptr;
            *count = 0;
            return UCS_OK;
        }
        const ucs_status_t status =
            ucx.uct_md_query_single_md_resource(component, list, count);
        // UCP finds the domain of that setting by its name alone.
        // https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_worker.c#L1300
        if (status == UCS_OK && component == &copy.component &&
            ucp_settings::measures_from_rocm()) {
            std::snprintf((*list)->md_name, sizeof((*list)->md_name), "%s",
                          in_tree_name);
        }
        return status;
    });
}

ucs_status_t query_devices(abi::md *md, abi::tl_device **list,
                           unsigned *count) noexcept
{
    return guarded("cannot list the devices", [&] {
        ucs_sys_device_t gpu = UCS_SYS_DEVICE_ID_UNKNOWN;
        if (md->component != &stand_in.component) {
            const plugin &shared = plugin::get();
            gpu = shared.devices.id_of(shared.memory.gpu_in_use());
        }
        return ucx.uct_single_device_resource(
            md, reinterpret_cast<registration *>(md->component)->device,
            UCT_DEVICE_TYPE_ACC, gpu, list, count);
    });
}

void unlist_in_tree_settings()
{
    patches::unlist_in_tree_settings(in_tree_name);
    if (settings->own_ipc) {
        patches::unlist_in_tree_settings("rocm_ipc");
    }
}

// Our settings go first, so that `ucx_info -c` reads them, and thereby unlists
// their in-tree namesakes, before it gets to those.
void list_settings(ucs_config_global_list_entry_t &table)
{
    ucs_list_add_head(ucx.ucs_config_global_list, &table.list);
}

void list_settings(registration &listed)
{
    list_settings(listed.transport.config);
    list_settings(listed.component.md_config);
}

void add(registration &added, const char *name, const char *transport_name,
         void (*define)(abi::component &, abi::tl &))
{
    abi::component &component = added.component;
    std::snprintf(component.name, sizeof(component.name), "%s", name);
    component.query_md_resources = query_md_resources;
    component.cm_open = abi::refuse;
    component.rkey_unpack = abi::fitted<unpack_no_key>();
    abi::refuse_in(component.rkey_ptr);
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
    // UCP asks only the first detector and the first dma-buf provider.
    // https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_context.c#L2074
    ucs_list_add_head(ucx.uct_components_list, &component.list);
}

} // namespace

void add_components(bool with_driver)
{
    settings = new module_settings(read_module_settings());
    has_driver = with_driver;
    if (!settings->enable) {
        return;
    }
    add(stand_in, "rocm_no_gpu", "rocm_copy", define_stand_in_component);
    const bool shares = has_driver && settings->own_ipc;
    if (shares) {
        add(cma, "rocm_dmabuf_cma", "rocm_ipc", define_cma_component);
        add(ipc, "rocm_dmabuf_ipc", "rocm_ipc", define_ipc_component);
    }
    add(copy, component_name, "rocm_copy", define_copy_component);
    if (has_driver) {
        on_settings_read = unlist_in_tree_settings;
        list_settings(module_table());
        if (shares) {
            list_settings(ipc);
        }
        list_settings(copy);
    }
}

bool is_enabled()
{
    return settings != nullptr && settings->enable;
}

} // namespace rocm_dmabuf::uct
