// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/ucp/rendezvous_keys.h"

#include "uct/abi/ucp_key.h"
#include "uct/ucp/library.h"

#include <ucp/api/ucp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>

namespace rocm_dmabuf::uct::ucp {
namespace {

std::atomic<bool> has_met_rocm_peer{false};
decltype(&::ucp_ep_query) query_endpoint;

struct lanes {
    bool has_rocm = false;
    bool has_cma = false;
    bool are_all_nics = true;
};

bool is_of_a_nic(std::string_view transport)
{
    constexpr std::array starts{"rc_", "dc_",    "ud_",
                                "tcp", "rdmacm", "rocm_rc"};
    return std::any_of(starts.begin(), starts.end(), [&](const char *each) {
        return transport.rfind(each, 0) == 0;
    });
}

lanes lanes_of(void *endpoint)
{
    std::array<ucp_transport_entry_t, 64> entries{};
    ucp_ep_attr_t attr{};
    attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
    attr.transports = {entries.data(), entries.size(), sizeof(entries[0])};
    if (query_endpoint(static_cast<ucp_ep_h>(endpoint), &attr) != UCS_OK) {
        return {false, true, false};
    }
    lanes found;
    for (unsigned i = 0; i < attr.transports.num_entries; ++i) {
        const std::string_view name = entries[i].transport_name;
        found.has_rocm |= name == "rocm_copy" || name == "rocm_ipc";
        found.has_cma |= name == "cma";
        found.are_all_nics &= is_of_a_nic(name);
    }
    return found;
}

bool is_endpoint_found(const abi::rendezvous &message,
                       const abi::key_request &key)
{
    const bool is_found = message.has_endpoint_in(key.context);
    if (!is_found) {
        warn_of_misfit("rendezvous_keys");
    }
    return is_found;
}

} // namespace

void note_rocm_peer()
{
    has_met_rocm_peer = true;
}

void prepare_rendezvous_keys()
{
    library().require("ucp_ep_query", query_endpoint);
}

size_t mend_rendezvous_key(const abi::key_request &key, size_t size)
{
    const uint8_t type = abi::memory_type_of(key.packed);
    if ((type != UCS_MEMORY_TYPE_ROCM &&
         type != UCS_MEMORY_TYPE_ROCM_MANAGED) ||
        !abi::shows_no_key(key.packed)) {
        return size;
    }
    const std::optional<abi::rendezvous> message = abi::rendezvous_of(key);
    if (!message) {
        return size;
    }
    static const bool finds_endpoints = is_endpoint_found(*message, key);
    static const bool answers_need_keys =
        abi::insists_on_key_of_answer(reinterpret_cast<void *>(query_endpoint));
    if (!finds_endpoints) {
        return size;
    }
    const lanes peer = lanes_of(message->endpoint);
    // Beside cma the key would be left out, which costs UCP its pipeline. No
    // lane shows that the peer could have used it, so other peers vouch for it.
    if (peer.has_rocm || (peer.has_cma && has_met_rocm_peer)) {
        return size;
    }
    // For host memory, cma reads and tcp writes with no key. So only an offer
    // passes as that, and it keeps its address only where cma cannot reach.
    const bool hides = abi::may_hide_table_keys(key.packed);
    if (!message->is_answer && (hides ? peer.are_all_nics : !peer.has_cma)) {
        abi::pass_as_host_memory(key.packed);
        if (!hides) {
            message->spoil_address();
        }
        return size;
    }
    // Between nodes, a peer with the plugin needs it to write with no copy.
    if (message->is_answer && (answers_need_keys || (hides && !peer.has_cma))) {
        return size;
    }
    message->clear_address();
    return 0;
}

} // namespace rocm_dmabuf::uct::ucp
