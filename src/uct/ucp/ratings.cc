// SPDX-License-Identifier: BSD-3-Clause
// UCP rates a lane at the least of three bandwidths: the NIC's, that from the
// local memory to it, and that from the remote memory to the remote NIC. It
// takes the best lanes, and none of less than a quarter of the best one's.
// docs/ucx-internals.md shows how the figures here then choose.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/proto/proto_multi.c#L392
#include "config.h"

#include "uct/abi/adapters.h"
#include "uct/base/domain.h"
#include "uct/base/plugin.h"
#include "uct/base/status.h"
#include "uct/module/components.h"
#include "uct/module/patches.h"
#include "uct/ucp/imports.h"
#include "util/fork.h"

#include <cmath>

namespace rocm_dmabuf::uct::patches {
namespace {

/// What is left of a NIC's rating, by its standing.
using shares =
    std::array<double, static_cast<size_t>(nic::standing::farther) + 1>;
constexpr shares local_shares{INFINITY, 0.8, 0.65, 1. / 36, 1. / 48};
// A far NIC costs less at the remote end. So where no rail is near to both
// GPUs, the local one's is the only rail left.
constexpr shares remote_shares{INFINITY, 0.8, 0.65, 1. / 5, 1. / 6.5};
// A rating that is not raised is divided among the ranks of a node, and a far
// NIC has to stay well below that.
constexpr shares unraised_shares{INFINITY, 0.8, 0.65, 1. / 150, 1. / 200};

// An eager message is copied once more at the receiver, by its CPU. UCP counts
// none of that for a blocking send, and so would send megabytes eagerly.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/proto/proto_init.c#L120
constexpr double eager_share = 0.5;
constexpr double fastest_eager = 6e9;
// Where no share can be taken, this is below what eight ranks get of 100 Gb/s.
constexpr double fastest_eager_unshared = 1e9;

// Whatever arguments it has are passed on, since it is private to UCP.
using lane_distance_function = void(uintptr_t, uintptr_t, uintptr_t,
                                    ucs_sys_dev_distance_t *, uintptr_t,
                                    uintptr_t);
/// Where UCP asks about local memory, and guesses about a peer's.
lane_distance_function *ucps_lane_distance;
size_t ucps_lane_distance_size;

enum class estimate { none, unraised, raised };
/// UCP asks for a zero-copy lane's estimate just before its local distance.
thread_local estimate awaiting_distance;
/// Whether that lane is to carry active messages.
thread_local bool awaits_for_messages;

struct local_answer {
    const ucs_sys_dev_distance_t *place;
    double bandwidth;
};
thread_local local_answer last_exact_answer;

/// Only from 1.20 on does UCP say which memory a lane's estimate is for.
std::atomic<bool> lanes_name_memory;

bool is_for_gpu_memory(const abi::perf_attr &attr)
{
    return asks(attr, abi::perf_field_bandwidth) &&
           ((asks(attr, abi::perf_field_local_memory_type) &&
             attr.local_memory_type == UCS_MEMORY_TYPE_ROCM) ||
            (asks(attr, abi::perf_field_remote_memory_type) &&
             attr.remote_memory_type == UCS_MEMORY_TYPE_ROCM));
}

bool is_for_zero_copy(const abi::perf_attr &attr)
{
    return is(attr, abi::ep_operation::am_zcopy) ||
           is(attr, abi::ep_operation::put_zcopy) ||
           is(attr, abi::ep_operation::get_zcopy);
}

// UCP divides a NIC's own rating among the ranks of a node. Unless staging is
// divided too, two far NICs and a copy then beat the nearest NIC alone.
void share_among_ranks(uct_ppn_bandwidth_t &staging)
{
    staging = {0, staging.dedicated + staging.shared};
}

nic::router *context_of(const abi::md *domain)
{
    return is_own(domain->component)
               ? static_cast<const own_domain *>(domain)->nics.get()
               : router_behind(domain);
}

/// Returns whether it has raised a NIC's rating.
bool adjust(const abi::md *domain, nic::proximity &nics, abi::perf_attr &attr)
{
    const nic::routed_nic *nic = nic_behind(domain);
    const auto raised =
        nic != nullptr ? nics.raised_rate(nic->name) : std::nullopt;
    if (raised) {
        abi::replace_bandwidth(attr, *raised);
    } else if (nic != nullptr && is(attr, abi::ep_operation::am_zcopy)) {
        abi::scale_bandwidth(attr, eager_share);
    } else if (!lanes_name_memory && nics.has_choice()) {
        share_among_ranks(attr.bandwidth);
    }
    return raised.has_value();
}

ucs_status_t estimate_perf(uct_iface_h iface, abi::perf_attr *attr) noexcept
{
    const ucs_status_t status = ucx.uct_iface_estimate_perf(iface, attr);
    // UCP asks for a path's bandwidth of lanes, and never of staging copies.
    if (abi::asks_for_path(*attr) &&
        asks(*attr, abi::perf_field_local_memory_type)) {
        lanes_name_memory = true;
    }
    const abi::md *domain = reinterpret_cast<abi::base_iface *>(iface)->md;
    bool is_raised = false;
    if (nic::router *context = context_of(domain)) {
        nic::directory::note_use(*context);
        is_raised = status == UCS_OK && !in_forked_child &&
                    is_for_gpu_memory(*attr) &&
                    adjust(domain, context->nearness, *attr);
    }
    awaits_for_messages = is(*attr, abi::ep_operation::am_zcopy);
    awaiting_distance = estimate::none;
    if (is_for_zero_copy(*attr)) {
        awaiting_distance = is_raised ? estimate::raised : estimate::unraised;
    }
    return status;
}

std::optional<nic::proximity::rating> rating_of(const path::pci_position &gpu,
                                                const std::string &nic)
{
    for (const auto &context : plugin::get().nics.routers_by_use()) {
        if (context->nearness.has(nic)) {
            return context->nearness.rate(gpu, nic);
        }
    }
    return std::nullopt;
}

/// With no estimate of a lane, the figure is for a peer.
void rate_way(const path::pci_position &gpu, ucs_sys_device_t device,
              estimate lane, ucs_sys_dev_distance_t &way)
{
    const auto rating = rating_of(gpu, pci_address_of(device));
    if (!rating) {
        return;
    }
    const auto rank = static_cast<size_t>(rating->rank);
    switch (lane) {
    case estimate::none:
        way.bandwidth = remote_shares.at(rank) * rating->raised;
        break;
    case estimate::raised:
        way.bandwidth = local_shares.at(rank) * rating->raised;
        break;
    case estimate::unraised:
        way.bandwidth = unraised_shares.at(rank) * rating->bytes_per_second;
        last_exact_answer = {&way, way.bandwidth};
        break;
    }
}

// UCX 1.16 takes any two PCI roots for two sockets, and rates the way between
// them as low as 220 MB/s. These are its successors' figures for one socket.
// https://github.com/openucx/ucx/blob/v1.17.0/src/ucs/sys/topo/base/topo.c#L365
void mend_way_in_socket(const path::pci_position &gpu, ucs_sys_device_t device,
                        ucs_sys_dev_distance_t &way)
{
    constexpr double latency_between_sockets = 500e-9;
    if (way.latency >= latency_between_sockets &&
        path::distance_between(gpu, path::locate_pci("/sys/bus/pci/devices/" +
                                                     pci_address_of(device))) ==
            path::pci_distance::numa_node) {
        way = {300e-9, 17000. * (1 << 20)};
    }
}

void slow_eager_messages(ucs_sys_dev_distance_t &way)
{
    way.bandwidth =
        std::min(way.bandwidth,
                 lanes_name_memory ? fastest_eager : fastest_eager_unshared);
    last_exact_answer = {&way, way.bandwidth};
}

ucs_status_t get_distance(ucs_sys_device_t memory, ucs_sys_device_t device,
                          ucs_sys_dev_distance_t *distance) noexcept
{
    const bool is_for_lane =
        rocm::address_of(__builtin_return_address(0)) -
            reinterpret_cast<uintptr_t>(ucps_lane_distance) <
        ucps_lane_distance_size;
    const estimate lane = is_for_lane
                              ? std::exchange(awaiting_distance, estimate::none)
                              : estimate::none;
    const numbered_gpus &gpus = plugin::get().all_gpus;
    const path::pci_position *gpu = gpus.find(memory);
    if (gpu != nullptr && gpus.find(device) != nullptr) {
        // Our transports report one GPU, but serve all alike.
        device = memory;
    }
    const ucs_status_t status =
        ucx.ucs_topo_get_distance(memory, device, distance);
    if (status == UCS_OK && gpu != nullptr && !in_forked_child) {
        // UCP aborts on any other status.
        guarded("cannot rate a NIC", [&] {
            mend_way_in_socket(*gpu, device, *distance);
            rate_way(*gpu, device, lane, *distance);
            if (lane != estimate::none && awaits_for_messages) {
                slow_eager_messages(*distance);
            }
            return UCS_OK;
        });
    }
    return status;
}

// UCP rounds a distance up to 512 MiB/s, which is too near to an eighth of a
// NIC of 100 Gb/s.
// https://github.com/openucx/ucx/blob/v1.19.0/src/ucp/proto/proto_common.c#L183
void lane_distance(uintptr_t first, uintptr_t second, uintptr_t third,
                   ucs_sys_dev_distance_t *distance, uintptr_t fifth,
                   uintptr_t sixth) noexcept
{
    last_exact_answer = {};
    ucps_lane_distance(first, second, third, distance, fifth, sixth);
    if (distance != nullptr && last_exact_answer.place == distance) {
        distance->bandwidth = last_exact_answer.bandwidth;
    }
}

} // namespace

void rate_lanes(const shared_library &ucp)
{
    constexpr const char *name = "ucp_proto_common_get_lane_distance";
    ucp.require(name, ucps_lane_distance);
    const auto *inside = reinterpret_cast<const void *>(ucps_lane_distance);
    ucps_lane_distance_size = size_of_symbol(inside);
    redirect_import(inside, "ucs_topo_get_distance",
                    reinterpret_cast<void *>(get_distance));
    redirect_import(inside, "uct_iface_estimate_perf",
                    reinterpret_cast<void *>(estimate_perf));
    // A libucp that was linked with -Bsymbolic-functions calls it directly.
    redirect_any_import(inside, name, reinterpret_cast<void *>(lane_distance));
}

} // namespace rocm_dmabuf::uct::patches
