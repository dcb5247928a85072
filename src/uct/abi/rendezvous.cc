// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/abi/rendezvous.h"

#include "rocm/memory/allocation.h"
#include "uct/abi/read_safely.h"
#include "uct/abi/ucp_private.h"
#include "util/shared_library.h"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace rocm_dmabuf::uct::abi {
namespace {

/// ucp_datatype_iter_t, for contiguous data
struct contiguous_iter {
    datatype_iter_head head;
    size_t offset;
    uintptr_t address;
    uintptr_t handle;
};

/// What lies before that in ucp_request_t
struct send_head {
    void *endpoint;
    std::array<uintptr_t, 7> rest;
};

/// The end of ucp_rndv_rts_hdr_t
struct [[gnu::packed]] offer {
    uint64_t address;
    uint64_t size;
    uint8_t opcode;
};

/// The end of ucp_rndv_rtr_hdr_t
struct answer {
    uint64_t address;
    uint64_t size;
    uint64_t offset;
};

template <typename Type>
Type read_at(const uint8_t *bytes)
{
    Type value;
    std::memcpy(&value, bytes, sizeof(value));
    return value;
}

const uint8_t *iter_of(const key_request &key)
{
    return key.memory_info - offsetof(datatype_iter_head, memory);
}

template <typename Header>
std::optional<rendezvous> header_before(const key_request &key)
{
    uint8_t *start = key.packed - sizeof(Header);
    const auto header = read_at<Header>(start);
    if (header.address != key.address || header.size != key.length) {
        return std::nullopt;
    }
    return rendezvous{
        std::is_same_v<Header, answer>, start + offsetof(Header, address),
        read_at<send_head>(iter_of(key) - sizeof(send_head)).endpoint};
}

} // namespace

void rendezvous::clear_address() const
{
    std::memset(address_field, 0, sizeof(uint64_t));
}

// A peer that has assertions aborts at a key whose address is 0.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/rndv/proto_rndv.c#L849
void rendezvous::spoil_address() const
{
    constexpr uint64_t never_mapped = uint64_t{1} << 63;
    std::memcpy(address_field, &never_mapped, sizeof(never_mapped));
}

// An endpoint starts with its worker, which has the context near its start.
bool rendezvous::has_endpoint_in(uintptr_t context) const
{
    safe_reader reader;
    const std::optional<void *> worker = reader.read<void *>(endpoint);
    const auto head =
        worker ? reader.read<std::array<uintptr_t, 64>>(*worker) : std::nullopt;
    return head &&
           std::find(head->begin(), head->end(), context) != head->end();
}

// A rendezvous passes the memory type that lies in its request. Any other
// caller passes one on its stack, and may have nothing before the key.
std::optional<rendezvous> rendezvous_of(const key_request &key)
{
    const auto data = read_at<contiguous_iter>(iter_of(key));
    if (data.head.length != key.length || data.address != key.address ||
        data.handle != key.handle) {
        return std::nullopt;
    }
    const std::optional<rendezvous> found = header_before<offer>(key);
    return found ? found : header_before<answer>(key);
}

// https://github.com/openucx/ucx/blob/v1.19.0/src/ucp/rndv/rndv_rtr.c#L121
bool insists_on_key_of_answer(const void *inside)
{
    constexpr std::string_view assertion =
        "rkey_size == rpriv->super.packed_rkey_size";
    const loaded_file file = file_holding(inside);
    for (size_t i = 0; i < file.header_count; ++i) {
        const ElfW(Phdr) &segment = file.headers[i];
        if (segment.p_type == PT_LOAD &&
            (segment.p_flags & (PF_R | PF_W)) == PF_R &&
            memmem(rocm::pointer_to(file.base + segment.p_vaddr),
                   segment.p_filesz, assertion.data(),
                   assertion.size()) != nullptr) {
            return true;
        }
    }
    return false;
}

} // namespace rocm_dmabuf::uct::abi
