// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/demo/inspect.h"

#include "util/format.h"
#include "util/unique_fd.h"

#include <ucs/sys/topo/base/topo.h>
#include <uct/api/uct.h>

#include <array>
#include <cstring>
#include <memory>
#include <set>

namespace rocm_dmabuf::demo {
namespace {

constexpr const char *domain_name = "rocm_dmabuf";

uct_component_h find_component(const tools::ucx_api &ucx)
{
    uct_component_h *list = nullptr;
    unsigned count = 0;
    ucx.check(uct_query_components(&list, &count), "uct_query_components");
    const std::unique_ptr<uct_component_h[], void (*)(uct_component_h *)>
        components(list, uct_release_component_list);

    for (unsigned index = 0; index < count; ++index) {
        uct_component_attr_t attr{};
        attr.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME |
                          UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
        ucx.check(uct_component_query(components[index], &attr),
                  "uct_component_query");
        if (std::strcmp(attr.name, domain_name) == 0 &&
            attr.md_resource_count > 0) {
            return components[index];
        }
    }
    throw std::runtime_error(
        "UCX has no rocm_dmabuf memory domain. Name the plugin's folder in "
        "UCX_PLUGIN_PATH (UCX 1.22 and later) or its file in LD_PRELOAD; "
        "rocm-dmabuf-info says more");
}

std::unique_ptr<uct_md, void (*)(uct_md_h)>
open_domain(const tools::ucx_api &ucx)
{
    uct_component_h component = find_component(ucx);
    uct_md_config_t *config = nullptr;
    ucx.check(uct_md_config_read(component, nullptr, nullptr, &config),
              "uct_md_config_read");
    uct_md_h domain = nullptr;
    const ucs_status_t status =
        uct_md_open(component, domain_name, config, &domain);
    uct_config_release(config);
    ucx.check(status, "uct_md_open");
    return {domain, uct_md_close};
}

/// Such as "rc_verbs/mlx5_0:1".
std::string transports_of(const tools::ucx_api &ucx, ucp_ep_h endpoint)
{
    std::array<ucp_transport_entry_t, 64> lanes{};
    ucp_ep_attr_t attr{};
    attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
    attr.transports = {lanes.data(), lanes.size(), sizeof(lanes[0])};
    ucx.check(ucp_ep_query(endpoint, &attr), "ucp_ep_query");

    std::set<std::string> names;
    for (unsigned lane = 0; lane < attr.transports.num_entries; ++lane) {
        names.insert(std::string(lanes[lane].transport_name) + "/" +
                     lanes[lane].device_name);
    }
    std::string list;
    for (const std::string &name : names) {
        list += (list.empty() ? "" : ", ") + name;
    }
    return list;
}

const char *path_taken(const tools::ucx_api &ucx)
{
    if (ucx.read_counter("ipc_bytes") > 0) {
        return "rocm_ipc, from GPU to GPU through a shared dma-buf";
    }
    if (ucx.read_counter("staged_bytes") > 0) {
        return "staged through host memory (rocm-dmabuf-info says why)";
    }
    if (ucx.read_counter("registrations_dmabuf") > 0) {
        return "NIC, zero-copy through dma-buf (ibv_reg_dmabuf_mr)";
    }
    if (ucx.read_counter("registrations_peermem") > 0) {
        return "NIC, zero-copy through peermem (ibv_reg_mr)";
    }
    return "unknown: the plugin counted no registration and no copy";
}

} // namespace

void require_plugin(const tools::ucx_api &ucx)
{
    find_component(ucx);
}

void print_mem_query(const tools::ucx_api &ucx, const void *address,
                     size_t length)
{
    uct_md_mem_attr_t attr{};
    attr.field_mask =
        UCT_MD_MEM_ATTR_FIELD_MEM_TYPE | UCT_MD_MEM_ATTR_FIELD_SYS_DEV |
        UCT_MD_MEM_ATTR_FIELD_BASE_ADDRESS |
        UCT_MD_MEM_ATTR_FIELD_ALLOC_LENGTH | UCT_MD_MEM_ATTR_FIELD_DMABUF_FD |
        UCT_MD_MEM_ATTR_FIELD_DMABUF_OFFSET;
    ucx.check(uct_md_mem_query(open_domain(ucx).get(), address, length, &attr),
              "uct_md_mem_query");
    const unique_fd dmabuf(attr.dmabuf_fd);

    char device[32] = "";
    ucs_topo_sys_device_bdf_name(attr.sys_dev, device, sizeof(device));
    const auto range = [](const void *start, size_t size) {
        return describe_range(reinterpret_cast<uintptr_t>(start), size);
    };
    std::printf("mem_query of one block, %s:\n",
                range(address, length).c_str());
    std::printf("    memory type  %s\n", ucs_memory_type_names[attr.mem_type]);
    std::printf("    device       %s\n", device);
    std::printf("    allocation   %s\n",
                range(attr.base_address, attr.alloc_length).c_str());
    if (dmabuf.valid()) {
        std::printf("    dma-buf      fd %d, offset %zu\n", dmabuf.get(),
                    attr.dmabuf_offset);
    } else {
        std::printf("    dma-buf      none\n");
    }
}

void print_path(const tools::ucx_api &ucx, ucp_ep_h endpoint)
{
    std::printf("Transports: %s\nPath: %s\n",
                transports_of(ucx, endpoint).c_str(), path_taken(ucx));
}

} // namespace rocm_dmabuf::demo
