// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/pci.h"

#include "tools/info/words.h"

#include <fnmatch.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <fstream>

namespace rocm_dmabuf::info {

namespace {

bool is_function(const std::string &folder)
{
    return ::fnmatch("[0-9a-f]???*:??:??.[0-7]", folder.c_str(), 0) == 0;
}

bool is_host_bridge(const std::string &folder)
{
    return ::fnmatch("pci????*:??", folder.c_str(), 0) == 0;
}

} // namespace

std::string pci_position::address() const
{
    return path.substr(path.rfind('/') + 1);
}

const char *name_of(pci_distance distance)
{
    switch (distance) {
    case pci_distance::pci_switch:
        return "switch";
    case pci_distance::host_bridge:
        return "host-bridge";
    case pci_distance::numa_node:
        return "numa-node";
    case pci_distance::system:
        return "system";
    case pci_distance::unknown:
        break;
    }
    return "unknown";
}

pci_position locate_pci(const std::string &sysfs_device)
{
    std::string resolved(PATH_MAX, '\0');
    if (::realpath(sysfs_device.c_str(), resolved.data()) == nullptr) {
        return {};
    }
    // A sub-function is a folder below the function that carries its traffic.
    words folders = split(resolved.substr(0, resolved.find('\0')), "/");
    while (!folders.empty() && !is_function(folders.back())) {
        folders.pop_back();
    }
    if (folders.empty()) {
        return {};
    }

    const std::string path = "/" + join(folders, "/");
    int numa_node = -1;
    std::ifstream attribute(path + "/numa_node");
    return {path, attribute >> numa_node ? numa_node : -1};
}

pci_distance distance_between(const pci_position &a, const pci_position &b)
{
    if (a.path.empty() || b.path.empty()) {
        return pci_distance::unknown;
    }
    words shared = split(a.path, "/");
    const words other = split(b.path, "/");
    shared.erase(
        std::mismatch(shared.begin(), shared.end(), other.begin(), other.end())
            .first,
        shared.end());

    if (!shared.empty() && is_function(shared.back())) {
        return pci_distance::pci_switch;
    }
    if (!shared.empty() && is_host_bridge(shared.back())) {
        return pci_distance::host_bridge;
    }
    return a.numa_node >= 0 && a.numa_node == b.numa_node
               ? pci_distance::numa_node
               : pci_distance::system;
}

} // namespace rocm_dmabuf::info
