// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>
#include <vector>

namespace rocm_dmabuf::path {

/// A place in the PCI tree.
struct pci_position {
    std::string path; ///< Below /sys/devices, resolved; empty if not on PCI.
    int numa_node = -1;

    /// "0000:c1:00.0"; empty if not on PCI.
    std::string address() const;

    bool operator==(const pci_position &other) const
    {
        return path == other.path;
    }
    bool operator<(const pci_position &other) const
    {
        return address() < other.address();
    }
};

/// What two devices share, nearest first.
enum class pci_distance { pci_switch, host_bridge, numa_node, system, unknown };

/// "switch", "host-bridge", "numa-node", "system" or "unknown".
const char *name_of(pci_distance distance);

/// The PCI function that a sysfs device is, or belongs to.
pci_position locate_pci(const std::string &sysfs_device);

pci_distance distance_between(const pci_position &a, const pci_position &b);

/// How many folders the two paths share. It tells nested switches apart.
int shared_depth(const pci_position &a, const pci_position &b);

/// All of the node's, also those hidden from this process, by address.
std::vector<pci_position> locate_amd_gpus();

} // namespace rocm_dmabuf::path
