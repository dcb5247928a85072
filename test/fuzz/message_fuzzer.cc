// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// A libFuzzer target for the parsers of the socket's messages.

#include "share/protocol.h"

#include <cstdlib>
#include <cstring>

using namespace rocm_dmabuf::share;

namespace {

bool is_sound(const request &parsed)
{
    return parsed.version == protocol_version &&
           parsed.type <= request_type::fetch;
}

bool is_sound(const reply &parsed)
{
    const piece &part = parsed.part;
    return parsed.version == protocol_version &&
           parsed.gpu_count <= most_gpus &&
           std::strlen(parsed.reason.data()) < parsed.reason.size() &&
           __uint128_t{part.offset} + part.length <= part.buffer_size &&
           __uint128_t{part.address} + part.length <= UINT64_MAX;
}

template <typename Message>
void check(const std::optional<Message> &parsed, const uint8_t *bytes,
           size_t size)
{
    if (parsed &&
        (!is_sound(*parsed) || std::memcmp(&*parsed, bytes, size) != 0)) {
        std::abort();
    }
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    check(parse_request(bytes, size), bytes, size);
    check(parse_reply(bytes, size), bytes, size);
    return 0;
}
