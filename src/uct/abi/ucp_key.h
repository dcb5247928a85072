// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// UCP's packed remote key is a map of domains, a memory type, one sized key for
// each domain in the map, and then distances. A peer skips the keys of domains
// that it cannot reach, so a key of ours that is filed under a domain that does
// not exist leaves any other peer with no NIC key.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_rkey.c#L994

#include <cstddef>
#include <cstdint>
#include <vector>

namespace rocm_dmabuf::uct::abi {

/// Whether one of the key's domains has a key that points to a table.
bool has_table_keys(const uint8_t *packed, size_t size);

/// Files those under the highest domains, in place.
void hide_table_keys(uint8_t *packed, size_t size);

/// Whether it has none but those that are hidden.
bool shows_no_key(const uint8_t *packed);

inline uint8_t memory_type_of(const uint8_t *packed)
{
    return packed[sizeof(uint64_t)];
}

/// For a key that shows none. One that hides some is for ROCm memory again
/// when they are revealed.
void pass_as_host_memory(uint8_t *packed);

/// If not, there is nothing to reveal.
inline bool may_hide_table_keys(const uint8_t *packed)
{
    return (packed[7] & 0x80) != 0;
}

/// The key as it was before that, or nothing if it hides none that we can read.
/// A `size` of 0 means that it is not known.
std::vector<uint8_t> reveal_table_keys(const uint8_t *packed, size_t size);

} // namespace rocm_dmabuf::uct::abi
