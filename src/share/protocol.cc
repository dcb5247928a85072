// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/protocol.h"

#include "util/error.h"

#include <sys/random.h>

#include <cstring>

namespace rocm_dmabuf::share {
namespace {

bool wraps(uint64_t start, uint64_t length)
{
    return length > UINT64_MAX - start;
}

template <typename Message>
bool is_ours(const Message &message)
{
    return message.magic == message_magic &&
           message.version == protocol_version;
}

bool fits_its_buffer(const piece &part)
{
    return !wraps(part.address, part.length) &&
           part.offset <= part.buffer_size &&
           part.length <= part.buffer_size - part.offset;
}

} // namespace

reply refusal(verdict result, const std::string &reason)
{
    reply refused;
    refused.result = result;
    reason.copy(refused.reason.data(), refused.reason.size() - 1);
    return refused;
}

std::optional<remote_key> parse_key(const void *bytes, size_t size)
{
    remote_key key{};
    if (size != sizeof(key) ||
        *static_cast<const uint8_t *>(bytes) != protocol_version) {
        return std::nullopt;
    }
    std::memcpy(&key, bytes, size);
    if (key.shareable > 1 || wraps(key.address, key.length)) {
        return std::nullopt;
    }
    return key;
}

std::optional<request> parse_request(const void *bytes, size_t size)
{
    request parsed;
    if (size != sizeof(parsed)) {
        return std::nullopt;
    }
    std::memcpy(&parsed, bytes, size);
    if (!is_ours(parsed) || parsed.type > request_type::fetch ||
        parsed.wants_ledger > 1 || parsed.wants_ipc_handle > 1) {
        return std::nullopt;
    }
    return parsed;
}

std::optional<reply> parse_reply(const void *bytes, size_t size)
{
    reply parsed;
    if (size < parsed.wire_size() || size > sizeof(parsed)) {
        return std::nullopt;
    }
    std::memcpy(&parsed, bytes, size);
    if (!is_ours(parsed) || parsed.result > verdict::failed ||
        parsed.has_ledger > 1 || parsed.has_dmabuf > 1 ||
        parsed.reason.back() != '\0' || parsed.gpu_count > most_gpus ||
        parsed.wire_size() != size || !fits_its_buffer(parsed.part)) {
        return std::nullopt;
    }
    return parsed;
}

void fill_random(void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got =
            getrandom(static_cast<char *>(bytes) + done, size - done, 0);
        if (got < 0 && errno != EINTR) {
            throw errno_error("cannot get random bytes");
        }
        done += got > 0 ? got : 0;
    }
}

random_id make_random_id()
{
    random_id id{};
    fill_random(id.data(), id.size());
    return id;
}

bool same_token(const random_id &left, const random_id &right)
{
    volatile uint8_t difference = 0;
    for (size_t i = 0; i < left.size(); ++i) {
        difference = difference | (left[i] ^ right[i]);
    }
    return difference == 0;
}

} // namespace rocm_dmabuf::share
