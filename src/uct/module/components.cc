// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/module/components.h"

#include "uct/abi/adapters.h"
#include "uct/base/domain.h"
#include "uct/base/plugin.h"
#include "uct/base/status.h"
#include "uct/module/patches.h"
#include "uct/module/setting_types.h"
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
/// Has no domain. UCX asks it before the others, which by then can tell whether
/// it is UCP that asks.
abi::component herald;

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

// UCP gets the same domains in every process. It estimates a peer's protocols
// by its own transports, and with UCX_UNIFIED_MODE it finds them by position.
// https://github.com/openucx/ucx/issues/10273
bool has_domain(const plugin &active, const abi::component *component)
{
    if (!patches::ucp_is_asking() &&
        (component == &cma.component || active.gpus_in_sight().empty())) {
        return false;
    }
    // UCX's cma has tried the system calls, and asked Yama to allow them.
    if (component == &cma.component) {
        return active.shares && ucp_settings::newer_protocols() &&
               ucx_has_domain("cma");
    }
    return component == &copy.component || active.shares;
}

// UCX asks once every module is loaded, and asks us first.
void on_first_question()
{
    read_spans();
    patches::patch_ucp_queries();
}

ucs_status_t query_herald(abi::component *component,
                          uct_md_resource_desc_t **list,
                          unsigned *count) noexcept
{
    return guarded("cannot start", [&] {
        on_first_question();
        return patches::report_no_domain(component, list, count);
    });
}

ucs_status_t query_md_resources(abi::component *component,
                                uct_md_resource_desc_t **list,
                                unsigned *count) noexcept
{
    return guarded("cannot start", [&] {
        // A user of UCT may ask no other.
        if (component == &copy.component) {
            on_first_question();
        }
        const plugin *active = plugin::activate(*settings);
        if (active == nullptr || !has_domain(*active, component)) {
            return patches::report_no_domain(component, list, count);
        }
        // UCX's own would start ROCr as soon as it is asked.
        patches::supersede_component(component == &copy.component ? in_tree_name
                                                                  : "rocm_ipc");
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
        // UCP takes transports on one system device for rivals, of which
        // UCX_UNIFIED_MODE keeps only the best.
        const ucs_sys_device_t gpu = md->component == &copy.component
                                         ? plugin::get().device_in_use()
                                         : UCS_SYS_DEVICE_ID_UNKNOWN;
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

void add(abi::component &component, const char *name)
{
    std::snprintf(component.name, sizeof(component.name), "%s", name);
    component.query_md_resources = query_md_resources;
    component.cm_open = abi::refuse;
    component.rkey_unpack = abi::fitted<unpack_no_key>();
    abi::refuse_in(component.rkey_ptr);
    component.rkey_release = [](abi::component *, uct_rkey_t, void *) {
        return UCS_OK;
    };
    component.rkey_compare = ucx.uct_base_rkey_compare;
    component.md_config = component.cm_config = {"", "", nullptr, 0, {}, 0};
    component.md_vfs_init = [](abi::md *) {};
    ucs_list_head_init(&component.tl_list);
    // UCP asks only the first detector and the first dma-buf provider.
    // https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_context.c#L2074
    ucs_list_add_head(ucx.uct_components_list, &component.list);
}

void add(registration &added, const char *name, const char *transport_name,
         void (*define)(abi::component &, abi::tl &))
{
    add(added.component, name);
    abi::tl &transport = added.transport;
    std::snprintf(transport.name, sizeof(transport.name), "%s", transport_name);
    transport.query_devices = query_devices;
    define(added.component, transport);
    ucs_list_add_tail(&added.component.tl_list, &transport.list);
}

} // namespace

void add_components(bool has_driver)
{
    settings = new module_settings(read_module_settings());
    if (!settings->enable) {
        return;
    }
    if (settings->own_ipc) {
        add(cma, "rocm_dmabuf_cma", "rocm_ipc", define_cma_component);
        add(ipc, "rocm_dmabuf_ipc", "rocm_ipc", define_ipc_component);
    }
    add(copy, component_name, "rocm_copy", define_copy_component);
    add(herald, "rocm_dmabuf_ucp");
    herald.query_md_resources = query_herald;
    abi::refuse_in(herald.md_open);
    if (has_driver) {
        on_settings_read = unlist_in_tree_settings;
        list_settings(module_table());
        if (settings->own_ipc) {
            list_settings(ipc);
        }
        list_settings(copy);
    }
}

bool is_own(const abi::component *component)
{
    return component == &copy.component || component == &ipc.component ||
           component == &cma.component;
}

bool is_enabled()
{
    return settings != nullptr && settings->enable;
}

} // namespace rocm_dmabuf::uct
