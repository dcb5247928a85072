// SPDX-License-Identifier: BSD-3-Clause
// UCP rates a lane at the least of three bandwidths: the NIC's, that from the
// local memory to it, and that from the remote memory to the remote NIC. It
// takes the best lanes, and none of less than a quarter of the best one's.
// docs/maintainers/patches.md shows how the figures here then choose.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/proto/proto_multi.c#L392
#include "config.h"

#include "uct/abi/adapters.h"
#include "uct/base/domain.h"
#include "uct/base/gpu_state.h"
#include "uct/base/plugin.h"
#include "uct/base/status.h"
#include "uct/ib/domains.h"
#include "uct/ucp/imports.h"
#include "uct/ucp/library.h"
#include "uct/ucp/patches.h"
#include "util/fork.h"

#include <cmath>
#include <cstring>

namespace rocm_dmabuf::uct::ucp {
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

double share(const shares &all, const nic::proximity::rating &rating)
{
    return all.at(static_cast<size_t>(rating.rank));
}

// An eager message is copied once more at the receiver, by its CPU. UCP counts
// none of that for a blocking send, and so would send megabytes eagerly.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/proto/proto_init.c#L120
constexpr double eager_share = 0.5;
constexpr double fastest_eager = 6e9;
// Where no share can be taken, this is below what eight ranks get of 100 Gb/s.
constexpr double fastest_eager_unshared = 1e9;

// Both are private to UCP, so whatever arguments they have are passed on.
using word = uintptr_t;
ucs_status_t (*ucps_rate_lane)(word, word, word, word, word, word);
void (*ucps_lane_distance)(word, word, word, ucs_sys_dev_distance_t *, word,
                           word);

/// What UCP has asked so far while it rates one lane.
struct lane {
    bool is_estimated = false;
    bool is_zero_copy = false;
    bool is_raised = false;
    bool carries_messages = false;
    nic::router *context = nullptr;
    /// From the local memory to the NIC, if UCP must not round it.
    std::optional<double> exact_bandwidth;
};

/// UCP's own code lies between the call that sets this and those that read it,
/// so no argument can carry it.
thread_local lane *being_rated;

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
               : ib::router_behind(domain);
}

/// Returns whether it has raised a NIC's rating.
bool adjust(const abi::md *domain, nic::proximity &nics, abi::perf_attr &attr)
{
    const nic::routed_nic *nic = ib::nic_behind(domain);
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

// As a lane, rocm_copy leads to its own worker, and is to leave every NIC out.
// Its own estimate cannot tell that from a stage on the way to a peer.
bool is_lane_to_itself(const abi::md *domain, const abi::perf_attr &attr)
{
    return being_rated != nullptr &&
           std::strcmp(domain->component->name, component_name) == 0 &&
           is_for_zero_copy(attr) &&
           (lanes_name_memory ? is_for_gpu_memory(attr)
                              : gpu_state::current() != nullptr);
}

void rate_lane_to_itself(abi::perf_attr &attr)
{
    // From host memory, a NIC's short or buffered operations are rivals too.
    // The CPU copies that little, with no engine to wait for.
    if (lanes_name_memory && attr.local_memory_type == UCS_MEMORY_TYPE_HOST) {
        abi::set_estimate(attr, 0, 0, nic::rating_above_nics);
    } else {
        abi::replace_bandwidth(attr, nic::rating_above_nics);
    }
}

ucs_status_t estimate_perf(uct_iface_h iface, abi::perf_attr *attr) noexcept
{
    const ucs_status_t status = ucx.uct_iface_estimate_perf(iface, attr);
    if (being_rated != nullptr &&
        asks(*attr, abi::perf_field_local_memory_type)) {
        lanes_name_memory = true;
    }
    const abi::md *domain = reinterpret_cast<abi::base_iface *>(iface)->md;
    bool is_raised = false;
    nic::router *context = context_of(domain);
    if (context != nullptr) {
        nic::directory::note_use(*context);
    }
    if (context != nullptr && status == UCS_OK && !in_forked_child) {
        if (context->any_direct() && is_lane_to_itself(domain, *attr)) {
            rate_lane_to_itself(*attr);
        } else if (is_for_gpu_memory(*attr)) {
            is_raised = adjust(domain, context->nearness, *attr);
        }
    }
    if (being_rated != nullptr) {
        *being_rated = {true,      is_for_zero_copy(*attr),
                        is_raised, is(*attr, abi::ep_operation::am_zcopy),
                        context,   std::nullopt};
    }
    return status;
}

/// For a figure that goes to a peer, or that UCP guesses about one.
void rate_remote_way(const path::pci_position &gpu, const std::string &nic,
                     ucs_sys_dev_distance_t &way)
{
    for (const auto &context : plugin::get().nics.routers_by_use()) {
        if (context->nearness.has(nic)) {
            if (const auto rating = context->nearness.rate(gpu, nic)) {
                way.bandwidth = share(remote_shares, *rating) * rating->raised;
            }
            return;
        }
    }
}

void rate_local_way(const path::pci_position &gpu, const std::string &nic,
                    lane &rated, ucs_sys_dev_distance_t &way)
{
    const auto rating = rated.context != nullptr
                            ? rated.context->nearness.rate(gpu, nic)
                            : std::nullopt;
    if (rating && rated.is_raised) {
        way.bandwidth = share(local_shares, *rating) * rating->raised;
    } else if (rating) {
        way.bandwidth =
            share(unraised_shares, *rating) * rating->bytes_per_second;
        rated.exact_bandwidth = way.bandwidth;
    }
    if (rated.carries_messages) {
        way.bandwidth =
            std::min(way.bandwidth, lanes_name_memory ? fastest_eager
                                                      : fastest_eager_unshared);
        rated.exact_bandwidth = way.bandwidth;
    }
}

void rate_way(const path::pci_position &gpu, const std::string &nic,
              ucs_sys_dev_distance_t &way)
{
    static std::atomic<bool> has_warned;
    if (being_rated == nullptr ||
        (being_rated->is_estimated && !being_rated->is_zero_copy)) {
        rate_remote_way(gpu, nic, way);
    } else if (being_rated->is_estimated) {
        rate_local_way(gpu, nic, *being_rated, way);
    } else if (!has_warned.exchange(true)) {
        warn_of_misfit("lane_ratings");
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

ucs_status_t get_distance(ucs_sys_device_t memory, ucs_sys_device_t device,
                          ucs_sys_dev_distance_t *distance) noexcept
{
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
            rate_way(*gpu, pci_address_of(device), *distance);
            return UCS_OK;
        });
    }
    return status;
}

// UCP rounds a distance up to 512 MiB/s, which is too near to an eighth of a
// NIC of 100 Gb/s.
// https://github.com/openucx/ucx/blob/v1.19.0/src/ucp/proto/proto_common.c#L183
void lane_distance(word a, word b, word c, ucs_sys_dev_distance_t *distance,
                   word e, word f) noexcept
{
    ucps_lane_distance(a, b, c, distance, e, f);
    if (being_rated != nullptr && being_rated->exact_bandwidth) {
        distance->bandwidth = *being_rated->exact_bandwidth;
    }
}

ucs_status_t rate_lane(word a, word b, word c, word d, word e, word f) noexcept
{
    lane rated;
    lane *const outer = std::exchange(being_rated, &rated);
    const ucs_status_t status = ucps_rate_lane(a, b, c, d, e, f);
    being_rated = outer;
    return status;
}

redirections estimates()
{
    return {{"ucs_topo_get_distance", get_distance},
            {"uct_iface_estimate_perf", estimate_perf}};
}

constexpr const char *rating_name = "ucp_proto_common_get_lane_perf";
constexpr const char *distance_name = "ucp_proto_common_get_lane_distance";

redirections lane_ratings()
{
    return {{rating_name, rate_lane},
            {distance_name, lane_distance, rating_name}};
}

} // namespace

void check_estimates()
{
    check_imports(estimates());
}

void redirect_estimates()
{
    redirect(estimates());
}

void check_lane_ratings()
{
    // No lane can be rated without an endpoint.
    require_tested_release();
    library().require(rating_name, ucps_rate_lane);
    library().require(distance_name, ucps_lane_distance);
    check_imports(lane_ratings());
}

void redirect_lane_ratings()
{
    redirect(lane_ratings());
}

} // namespace rocm_dmabuf::uct::ucp
