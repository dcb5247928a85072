// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/demo/inspect.h"

#include "tools/demo/status.h"
#include "util/format.h"
#include "util/unique_fd.h"

#include <ucs/sys/topo/base/topo.h>
#include <ucs/vfs/base/vfs_obj.h>
#include <uct/api/uct.h>

#include <cstring>
#include <memory>

namespace rocm_dmabuf::demo {
namespace {

constexpr const char *domain_name = "rocm_dmabuf";

uct_component_h find_component()
{
    uct_component_h *list = nullptr;
    unsigned count = 0;
    check(uct_query_components(&list, &count), "uct_query_components");
    const std::unique_ptr<uct_component_h[], void (*)(uct_component_h *)>
        components(list, uct_release_component_list);

    for (unsigned index = 0; index < count; ++index) {
        uct_component_attr_t attr{};
        attr.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME |
                          UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
        check(uct_component_query(components[index], &attr),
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

std::unique_ptr<uct_md, void (*)(uct_md_h)> open_domain()
{
    uct_component_h component = find_component();
    uct_md_config_t *config = nullptr;
    check(uct_md_config_read(component, nullptr, nullptr, &config),
          "uct_md_config_read");
    uct_md_h domain = nullptr;
    const ucs_status_t status =
        uct_md_open(component, domain_name, config, &domain);
    uct_config_release(config);
    check(status, "uct_md_open");
    return {domain, uct_md_close};
}

} // namespace

void require_plugin()
{
    find_component();
}

void print_mem_query(const void *address, size_t length)
{
    uct_md_mem_attr_t attr{};
    attr.field_mask =
        UCT_MD_MEM_ATTR_FIELD_MEM_TYPE | UCT_MD_MEM_ATTR_FIELD_SYS_DEV |
        UCT_MD_MEM_ATTR_FIELD_BASE_ADDRESS |
        UCT_MD_MEM_ATTR_FIELD_ALLOC_LENGTH | UCT_MD_MEM_ATTR_FIELD_DMABUF_FD |
        UCT_MD_MEM_ATTR_FIELD_DMABUF_OFFSET;
    check(uct_md_mem_query(open_domain().get(), address, length, &attr),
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

uint64_t read_counter(const std::string &name)
{
    const std::string path = std::string("/uct/component/") + domain_name +
                             "/memory_domain/" + domain_name + "/counters/" +
                             name;
    char text[32] = "";
    ucs_string_buffer_t buffer;
    ucs_string_buffer_init_fixed(&buffer, text, sizeof(text));
    check(ucs_vfs_path_read_file(path.c_str(), &buffer), "reading " + path);
    return std::stoull(text);
}

} // namespace rocm_dmabuf::demo
