// SPDX-License-Identifier: BSD-3-Clause
// Where the devices sit. GPU i and NIC i share switch i, and each switch has a
// root complex of its own.
#pragma once

#include <string>

namespace rocm_dmabuf::sim {

struct pci_address {
    int bus;
    int device = 0;
    int function = 0;

    /// As in sysfs: "0000:c1:00.0".
    std::string name() const;
    /// As in KFD's topology.
    int location_id() const;
};

pci_address gpu_address(int gpu, int partition);
pci_address nic_address(int nic);

/// Directories below /sys/devices.
std::string gpu_directory(int gpu, int partition);
std::string nic_directory(int nic);

std::string nic_name(int nic);
/// The NIC's name below /dev/infiniband.
std::string nic_node_name(int nic);
/// Below /dev/dri.
std::string render_node_name(int agent);

} // namespace rocm_dmabuf::sim
