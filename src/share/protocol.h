// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What rocm_ipc's peers exchange; docs/maintainers/protocols.md describes it.
// They run on one machine, so integers are in its byte order.

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace rocm_dmabuf::share {

/// Covers the key, the messages and the ledger. Peers of different versions
/// are unreachable to each other.
inline constexpr uint8_t protocol_version = 4;
inline constexpr uint32_t message_magic = 0x42444352; // "RCDB"

/// The longest that an importer blocks for an exporter.
inline constexpr std::chrono::seconds reply_timeout{2};

inline constexpr const char *stale_key_reason =
    "the remote key is stale: its memory was freed while registered, or has "
    "been deregistered";

using random_id = std::array<uint8_t, 16>;

/// Something that exists while slot `slot` of the ledger holds `serial`.
struct lease {
    uint64_t serial;
    uint64_t slot;
};

struct remote_key {
    uint8_t version;
    uint8_t shareable; ///< 0 if the memory has no dma-buf
    std::array<uint8_t, 6> reserved;
    random_id exporter;
    random_id token;
    lease registration;
    uint64_t address;
    uint64_t length;

    bool contains(uint64_t start, uint64_t size) const
    {
        return start >= address && start - address <= length &&
               size <= length - (start - address);
    }
};
static_assert(sizeof(remote_key) == 72);

enum class request_type : uint8_t {
    hello,    ///< which GPUs do you use?
    describe, ///< which buffer holds this address?
    fetch,    ///< the same, and send its dma-buf
};

struct request {
    uint32_t magic = message_magic;
    uint8_t version = protocol_version;
    request_type type = request_type::hello;
    uint8_t wants_ledger = 0;
    uint8_t wants_ipc_handle = 0;
    random_id token{};
    lease registration{};
    uint64_t address = 0;
};
static_assert(sizeof(request) == 48);

enum class verdict : uint8_t {
    granted,
    refused, ///< another user, another version, or a malformed request
    stale,   ///< no such registration, or the wrong token
    failed,  ///< the export did
};

/// The part of a registration that one buffer object backs.
struct piece {
    uint64_t address; ///< in the exporter
    uint64_t length;
    uint64_t offset; ///< of `address` in the buffer
    lease buffer;
    uint64_t buffer_size;
    uint64_t owner; ///< a rocm::gpu_location
};

inline constexpr size_t most_gpus = 256;

/// The descriptors that come with it are the ledger, its bell, the importer's
/// seat and the dma-buf.
struct reply {
    uint32_t magic = message_magic;
    uint8_t version = protocol_version;
    verdict result = verdict::refused;
    uint8_t has_ledger = 0; ///< and its bell, and a seat
    uint8_t has_dmabuf = 0;
    piece part{};
    lease allocation{}; ///< the piece exists only while this does
    uint64_t seat = 0;
    std::array<uint32_t, 4> ipc_handle{}; ///< zeros if there is none
    std::array<char, 176> reason{};       ///< text, unless granted
    uint64_t gpu_count = 0;
    std::array<uint64_t, most_gpus> gpus{};

    /// Only the GPUs in use are sent.
    size_t wire_size() const
    {
        return offsetof(reply, gpus) + gpu_count * sizeof(gpus[0]);
    }
};
static_assert(offsetof(reply, gpus) == 288);

reply refusal(verdict result, const std::string &reason);

/// Each returns nothing unless the bytes are well formed and of our version.
/// Only the first byte of a key of another version is read.
std::optional<remote_key> parse_key(const void *bytes, size_t size);
std::optional<request> parse_request(const void *bytes, size_t size);
std::optional<reply> parse_reply(const void *bytes, size_t size);

/// From the kernel's generator; throws if that fails.
void fill_random(void *bytes, size_t size);
random_id make_random_id();

/// Takes the same time wherever the two differ.
bool same_token(const random_id &left, const random_id &right);

} // namespace rocm_dmabuf::share
