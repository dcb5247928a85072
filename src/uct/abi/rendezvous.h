// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The two messages of UCP's rendezvous that end in a remote key.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/rndv/rndv.h

#include <cstddef>
#include <cstdint>
#include <optional>

namespace rocm_dmabuf::uct::abi {

/// Some arguments of ucp_rkey_pack_memh.
struct key_request {
    uintptr_t context;
    uintptr_t handle;
    uintptr_t address;
    size_t length;
    const uint8_t *memory_info;
    uint8_t *packed;
};

struct rendezvous {
    /// Whether it is the receiver's answer (RTR) to the sender's offer (RTS).
    bool is_answer;
    uint8_t *address_field;
    void *endpoint;

    /// As UCP does for an iov.
    void clear_address() const;
    /// For a message that keeps its key, but whose address nobody may use.
    void spoil_address() const;
    /// Whether `endpoint` is one, of that context. This takes system calls.
    bool has_endpoint_in(uintptr_t context) const;
};

/// The message that the key is part of. Nothing for ucp_rkey_pack, or UCP's
/// older protocols.
std::optional<rendezvous> rendezvous_of(const key_request &key);

/// Older releases, if built with assertions, abort if an answer's key is
/// shorter than they had planned. `inside` is any function of libucp.
bool insists_on_key_of_answer(const void *inside);

} // namespace rocm_dmabuf::uct::abi
