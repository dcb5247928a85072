// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/machine/pci.h"

#include "sim/machine/description.h"

#include <cstdio>

namespace rocm_dmabuf::sim {
namespace {

constexpr int first_root_bus = 0x21;
constexpr int first_upstream_bus = 0x41;
constexpr int first_switch_bus = 0x61;
constexpr int first_nic_bus = 0x81;
constexpr int first_gpu_bus = 0xc1;
constexpr int gpu_port = 0;
constexpr int nic_port = 1;

std::string directory(int switch_index, int port, const pci_address &device)
{
    const std::string root_port =
        pci_address{first_root_bus + switch_index, 1}.name();
    return "/sys/devices/pci" + root_port.substr(0, root_port.rfind(':')) +
           '/' + root_port + '/' +
           pci_address{first_upstream_bus + switch_index}.name() + '/' +
           pci_address{first_switch_bus + switch_index, port}.name() + '/' +
           device.name();
}

} // namespace

std::string pci_address::name() const
{
    char text[sizeof("0000:00:00.0")];
    snprintf(text, sizeof(text), "0000:%02x:%02x.%x", bus, device, function);
    return text;
}

int pci_address::location_id() const
{
    constexpr int bus_shift = 8;
    constexpr int device_shift = 3;
    return bus << bus_shift | device << device_shift | function;
}

pci_address gpu_address(int gpu, int partition)
{
    return {first_gpu_bus + gpu, 0, partition};
}

pci_address nic_address(int nic)
{
    return {first_nic_bus + nic};
}

std::string gpu_directory(int gpu, int partition)
{
    return directory(gpu, gpu_port, gpu_address(gpu, partition));
}

std::string nic_directory(int nic)
{
    return directory(nic, nic_port, nic_address(nic));
}

std::string nic_name(int nic)
{
    return "sim" + std::to_string(nic);
}

std::string nic_node_name(int nic)
{
    return "uverbs" + std::to_string(nic);
}

std::string render_node_name(int agent)
{
    return "renderD" + std::to_string(first_render_minor + agent);
}

} // namespace rocm_dmabuf::sim
