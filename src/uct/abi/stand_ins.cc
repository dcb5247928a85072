// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/abi/stand_ins.h"

#include "uct/abi/ucp_private.h"

#include <ucp/api/ucp.h>
#include <ucs/datastruct/string_buffer.h>

#include <algorithm>
#include <cstring>

namespace rocm_dmabuf::uct::abi {
namespace {

/// Stands for a context, a worker or a domain that has nothing.
std::vector<uintptr_t> zeros()
{
    return std::vector<uintptr_t>(4096);
}

void require(bool fits, const char *what)
{
    if (!fits) {
        throw error(error_kind::unsupported,
                    std::string(what) + " has an unknown layout");
    }
}

} // namespace

// The local key can only lie before the remote one.
void check_nic_memh(const shared_library &ib)
{
    ucs_status_t (*pack)(void *md, void *memh, void *address, size_t length,
                         const pack_params *, void *key) = nullptr;
    ib.require("uct_ib_verbs_mkey_pack", pack);
    std::vector<uintptr_t> nothing = zeros();
    // After its head, a handle points to its memory regions.
    std::vector<void *> memh(64, nothing.data());
    const nic_memh head{0x11111111, 0x22222222, 0};
    std::memcpy(static_cast<void *>(memh.data()), &head, sizeof(head));
    const pack_params params{};
    std::array<uint32_t, 64> key{};
    require(pack(nothing.data(), static_cast<void *>(memh.data()), nullptr, 0,
                 &params, key.data()) == UCS_OK &&
                key[0] == head.rkey,
            "an RDMA memory handle");
}

// The handler's tracer prints the members. It knows the message by its number,
// which is private, so each is tried.
void check_atomic_request(const am_handler &handler)
{
    const auto trace = reinterpret_cast<void (*)(
        void *worker, uct_am_trace_type_t, uint8_t id, const void *data,
        size_t length, char *text, size_t room)>(handler.tracer);
    std::vector<uintptr_t> worker = zeros();
    const std::array<atomic_request, 2> request{{{0xabc, {0xd, 14}, 15, 16}}};
    bool fits = false;
    for (uint8_t id = 0; trace != nullptr && !fits && id < UCT_AM_ID_MAX;
         ++id) {
        std::array<char, 256> text{};
        trace(worker.data(), UCT_AM_TRACE_TYPE_RECV, id, request.data(),
              sizeof(request[0]), text.data(), text.size());
        fits = std::strstr(text.data(), "[addr 0xabc len 15 ") != nullptr &&
               std::strstr(text.data(), " op 16]") != nullptr;
    }
    require(fits, "UCP's atomic request");
}

void check_packed_key(const shared_library &libucp)
{
    void (*dump)(const void *key, size_t size, ucs_string_buffer_t *) = nullptr;
    decltype(&::ucs_string_buffer_init_fixed) start_text = nullptr;
    libucp.require("ucp_rkey_dump_packed", dump);
    libucp.require("ucs_string_buffer_init_fixed", start_text);
    // Domains 1 and 63, the memory type, and a key of one byte for each.
    const std::array<uint8_t, 512> key{
        2, 0, 0, 0, 0, 0, 0, 0x80, UCS_MEMORY_TYPE_ROCM, 1, 0xab, 1, 0xcd};
    constexpr size_t size = 13;
    std::array<char, 128> text{};
    // Another release's may be larger.
    std::array<ucs_string_buffer_t, 4> buffer{};
    start_text(buffer.data(), text.data(), text.size());
    dump(key.data(), size, buffer.data());
    require(std::strcmp(text.data(), "{rocm,1:ab,63:cd}") == 0,
            "UCP's packed key");
}

// In a context that detects no memory type, all memory is the host's.
void check_datatype_iter(const shared_library &libucp)
{
    start_iov_function *start = nullptr;
    libucp.require("ucp_datatype_iov_iter_init", start);
    std::vector<uintptr_t> context = zeros();
    const ucp_dt_iov_t iov{context.data(), 123};
    const ucp_request_param_t params{};
    std::vector<datatype_iter_head> iterator(64, {1, {1, 1, 1}, 1});
    const ucs_status_t status =
        start(reinterpret_cast<ucp_context_h>(context.data()), &iov, 1,
              iov.length, iterator.data(), &params);
    require(status == UCS_OK && iterator[0].length == iov.length &&
                iterator[0].memory.type == UCS_MEMORY_TYPE_HOST &&
                iterator[0].memory.device == UCS_SYS_DEVICE_ID_UNKNOWN,
            "UCP's iterator of data");
}

// A key of no domain is an empty map and the memory type.
size_t observe_pack_buffer(pack_function *pack)
{
    std::vector<uintptr_t> nothing = zeros();
    const auto stand_in = reinterpret_cast<uintptr_t>(nothing.data());
    const std::array<uint8_t, 8> memory{UCS_MEMORY_TYPE_ROCM,
                                        UCS_SYS_DEVICE_ID_UNKNOWN};
    using buffer = std::array<uint8_t, 64>;
    std::array<buffer, 3> buffers{};
    const ssize_t size =
        pack(stand_in, 0, stand_in, 0, 0, memory.data(), 0, 0, 0,
             buffers[0].data(), buffers[1].data(), buffers[2].data());
    const buffer expected{0, 0, 0, 0, 0, 0, 0, 0, UCS_MEMORY_TYPE_ROCM};
    const size_t found =
        std::find(buffers.begin(), buffers.end(), expected) - buffers.begin();
    require(size == 9 && found < buffers.size(), "ucp_rkey_pack_memh");
    return found;
}

} // namespace rocm_dmabuf::uct::abi
