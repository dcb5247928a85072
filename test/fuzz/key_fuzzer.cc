// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// A libFuzzer target for the parser of remote keys.

#include "share/protocol.h"

#include <cstdlib>
#include <cstring>

using namespace rocm_dmabuf::share;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const std::optional<remote_key> key = parse_key(bytes, size);
    if (!key) {
        return 0;
    }
    // The token, being arbitrary, also serves as a range to ask about.
    std::array<uint64_t, 2> range{};
    std::memcpy(range.data(), key->token.data(), sizeof(range));
    const auto [start, length] = range;
    const __uint128_t end = __uint128_t{key->address} + key->length;
    const bool inside =
        start >= key->address && __uint128_t{start} + length <= end;
    if (key->version != protocol_version || end > UINT64_MAX ||
        std::memcmp(&*key, bytes, size) != 0 ||
        key->contains(start, length) != inside) {
        std::abort();
    }
    return 0;
}
