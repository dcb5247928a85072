// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/abi/ucp_private.h"
#include "uct/base/status.h"
#include "uct/ucp/library.h"
#include "uct/ucp/patches.h"
#include "util/error.h"

#include <algorithm>
#include <array>
#include <cstring>

// Beside a NIC that applies atomic operations, UCP will not send one to its
// target in a message. So it has no way for memory that the NIC has no key to,
// and Open MPI drops that error.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/rma/amo_sw.c#L441

namespace rocm_dmabuf::uct::ucp {
namespace {

uint32_t atomic_lane_type;
uint32_t all_lane_types;

/// Empty unless every lane makes sense at one of the sizes that a lane may
/// have.
std::vector<abi::lane_head *> lanes_of(abi::endpoint_key_head &endpoint)
{
    for (const size_t size : {16, 24}) {
        std::vector<abi::lane_head *> lanes(endpoint.lane_count);
        for (size_t i = 0; i < lanes.size(); ++i) {
            lanes[i] = reinterpret_cast<abi::lane_head *>(
                reinterpret_cast<char *>(&endpoint.first_lane) + i * size);
        }
        if (std::all_of(lanes.begin(), lanes.end(), [](const auto *each) {
                return each->types != 0 && each->types <= all_lane_types;
            })) {
            return lanes;
        }
    }
    return {};
}

// One word must not get the NIC's operations and the plugin's, which would not
// exclude each other. So a key that any atomic lane can use is left alone.
std::vector<abi::lane_head *>
useless_atomic_lanes(const abi::protocol_question_head &question)
{
    std::vector<abi::lane_head *> useless;
    if (question.rkey == nullptr ||
        question.rkey->memory_type != UCS_MEMORY_TYPE_ROCM) {
        return useless;
    }
    for (abi::lane_head *each : lanes_of(*question.endpoint)) {
        if ((each->types & atomic_lane_type) == 0) {
            continue;
        }
        if (((question.rkey->remote_domains >> each->remote_domain % 64) & 1) !=
            0) {
            return {};
        }
        useless.push_back(each);
    }
    return useless;
}

/// For operations that post, and that fetch.
std::array<abi::protocol_probe *, 2> probe_slots;
std::array<abi::protocol_probe, 2> original_probes;

// The worker is locked, so nobody else sees its lanes meanwhile.
template <size_t Index>
uintptr_t probe(const abi::protocol_question_head *question) noexcept
{
    std::vector<abi::lane_head *> hidden;
    try {
        hidden = useless_atomic_lanes(*question);
    } catch (const std::exception &failure) {
        end_process("an atomic operation on GPU memory might be dropped",
                    failure.what());
    }
    for (abi::lane_head *each : hidden) {
        each->types &= ~atomic_lane_type;
    }
    const uintptr_t result = original_probes[Index](question);
    for (abi::lane_head *each : hidden) {
        each->types |= atomic_lane_type;
    }
    return result;
}

abi::protocol_probe &find_probe(const shared_library &ucp, const char *symbol,
                                const char *name)
{
    void **words = nullptr;
    void *query = nullptr;
    ucp.require(symbol, words);
    ucp.require("ucp_proto_single_query", query);
    const size_t size = size_of_symbol(static_cast<void *>(words));
    void **const end =
        reinterpret_cast<void **>(reinterpret_cast<char *>(words) + size);
    void **found = std::find(words, end, query);
    if (found != end && found != words) {
        // UCX 1.17 has an unused member between the two.
        found -= found[-1] != nullptr ? 1 : 2;
    }
    if (found == end || found <= words ||
        std::strcmp(static_cast<const char *>(*words), name) != 0 ||
        file_holding(*found) != file_holding(query)) {
        throw error(error_kind::unsupported,
                    std::string(symbol) + " has an unknown layout");
    }
    return *reinterpret_cast<abi::protocol_probe *>(found);
}

void read_lane_types(const shared_library &ucp)
{
    const char *const *names = nullptr;
    ucp.require("ucp_lane_type_info", names);
    const size_t count = size_of_symbol(names) / sizeof(*names);
    const auto *atomic =
        std::find_if(names, names + count, [](const char *each) {
            return each != nullptr && std::strcmp(each, "amo") == 0;
        });
    if (atomic == names + count || count >= 32) {
        throw error(error_kind::unsupported, "UCP's lanes have unknown types");
    }
    atomic_lane_type = 1U << (atomic - names);
    all_lane_types = (1U << count) - 1;
}

} // namespace

void check_atomic_protocols()
{
    const shared_library &ucp = library();
    // The lanes can be read only once there is an endpoint.
    require_tested_release();
    read_lane_types(ucp);
    probe_slots = {&find_probe(ucp, "ucp_get_amo_post_proto", "amo/post/sw"),
                   &find_probe(ucp, "ucp_get_amo_fetch_proto", "amo/fetch/sw")};
}

void wrap_atomic_protocols()
{
    original_probes = {*probe_slots[0], *probe_slots[1]};
    *probe_slots[0] = probe<0>;
    *probe_slots[1] = probe<1>;
}

} // namespace rocm_dmabuf::uct::ucp
