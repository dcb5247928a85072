// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/topology.h"

#include "rocm/spare_descriptors.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace rocm_dmabuf::rocm {
namespace {

using properties = std::map<std::string, uint64_t>;

// For links whose rate KFD does not state: PCIe 4.0 x16 and one xGMI link.
constexpr double pcie_bandwidth = 32e9;
constexpr double xgmi_bandwidth = 50e9;
// What is left of the signalling rate after packet headers.
constexpr double link_efficiency = 0.8;

std::string node_folder(unsigned number)
{
    return "/sys/devices/virtual/kfd/kfd/topology/nodes/" +
           std::to_string(number);
}

properties read_properties(const std::string &folder)
{
    std::ifstream file = spare_descriptors::cover([&] {
        std::ifstream opened(folder + "/properties");
        // Taking that for an empty file would be remembered.
        if (!opened && errno == EMFILE) {
            throw errno_error("cannot read " + folder);
        }
        return opened;
    });
    properties values;
    std::string key;
    for (uint64_t value = 0; file >> key >> value;) {
        values[key] = value;
    }
    return values;
}

gpu_link kind_of(properties &link)
{
    constexpr uint64_t xgmi = 11;
    return link["type"] == xgmi ? gpu_link::xgmi : gpu_link::pcie;
}

double bandwidth_of(properties &link)
{
    if (link["max_bandwidth"] != 0) {
        return 1e6 * static_cast<double>(link["max_bandwidth"]);
    }
    return kind_of(link) == gpu_link::xgmi ? xgmi_bandwidth : pcie_bandwidth;
}

} // namespace

std::optional<unsigned> topology::known_number_of(gpu_location location) const
{
    for (const auto &[number, candidate] : nodes_) {
        if (candidate.location == location) {
            return number;
        }
    }
    return std::nullopt;
}

std::optional<unsigned> topology::number_of(gpu_location location)
{
    if (const std::optional<unsigned> known = known_number_of(location)) {
        return known;
    }
    for (unsigned number = 0; access(node_folder(number).c_str(), F_OK) == 0;
         ++number) {
        if (nodes_.count(number) != 0) {
            continue;
        }
        // A container may see a GPU's folder but not be allowed to use it.
        properties values = read_properties(node_folder(number));
        const std::string device =
            "/dev/dri/renderD" + std::to_string(values["drm_render_minor"]);
        if (values["cpu_cores_count"] != 0 && values["simd_count"] == 0) {
            nodes_[number] = {};
        } else if (access(device.c_str(), R_OK | W_OK) == 0) {
            nodes_[number].location =
                values["domain"] << 32 | values["location_id"];
        }
    }
    return known_number_of(location);
}

const std::vector<topology::link> &topology::links_from(unsigned number)
{
    std::vector<link> &links = nodes_[number].links;
    if (!links.empty()) {
        return links;
    }
    std::vector<link> found;
    for (const char *kind : {"/io_links/", "/p2p_links/"}) {
        for (unsigned index = 0;; ++index) {
            const std::string folder =
                node_folder(number) + kind + std::to_string(index);
            if (access(folder.c_str(), F_OK) != 0) {
                break;
            }
            properties values = read_properties(folder);
            if (!values.empty()) {
                found.push_back({static_cast<unsigned>(values["node_to"]),
                                 kind_of(values), bandwidth_of(values)});
            }
        }
    }
    return links = std::move(found);
}

bool topology::can_map(gpu_location accessor, gpu_location owner)
{
    return accessor == owner || link_between(accessor, owner) != gpu_link::none;
}

gpu_link topology::link_between(gpu_location accessor, gpu_location owner)
{
    const lock_guard lock(mutex_);
    const std::optional<unsigned> from = number_of(accessor);
    const std::optional<unsigned> to = number_of(owner);
    if (from && to) {
        for (const link &each : links_from(*from)) {
            if (each.to == *to) {
                return each.kind;
            }
        }
    }
    return gpu_link::none;
}

std::optional<double> topology::best_bandwidth(gpu_location from, bool to_gpu)
{
    const lock_guard lock(mutex_);
    const std::optional<unsigned> number = number_of(from);
    std::optional<double> best;
    if (!number) {
        return best;
    }
    for (const link &each : links_from(*number)) {
        const auto other = nodes_.find(each.to);
        if (other != nodes_.end() &&
            other->second.location.has_value() == to_gpu) {
            best = std::max(best.value_or(0), each.bandwidth);
        }
    }
    return best;
}

double topology::host_bandwidth(gpu_location from)
{
    return link_efficiency *
           best_bandwidth(from, false).value_or(pcie_bandwidth);
}

// With no linked peer, ranks share one GPU, whose engines set the pace.
double topology::peer_bandwidth(gpu_location from)
{
    return link_efficiency *
           best_bandwidth(from, true).value_or(xgmi_bandwidth);
}

} // namespace rocm_dmabuf::rocm
