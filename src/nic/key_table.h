// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The remote key of a range of several pieces, and the table that it points to.
// docs/maintainers/protocols.md describes the format.

#include "nic/extent.h"

#include <cstddef>
#include <cstring>
#include <optional>

namespace rocm_dmabuf::nic {

inline constexpr uint8_t key_table_version = 3;
inline constexpr uint32_t max_pieces = 65536;
/// No NIC accepts this key.
inline constexpr uint32_t invalid_key = UINT32_MAX;

/// It lies where UCX has its direct and atomic keys.
struct table_key {
    uint32_t marker = invalid_key;
    uint32_t code = 0; ///< stands for the key that reads the table
};

struct table_header {
    uint32_t version = key_table_version;
    uint32_t rows = 0;
};

struct key_row : extent {
    uint64_t key; ///< as UCX packs it
};
static_assert(sizeof(table_key) == 8 && sizeof(table_header) == 8 &&
              sizeof(key_row) == 24);

constexpr size_t table_size(size_t rows)
{
    return sizeof(table_header) + rows * sizeof(key_row);
}

/// Where the NIC sees every table. No process has memory of its own there.
inline constexpr uint64_t table_address = 0x1000;
/// Every table's region has room for so many, so they can be read unseen.
inline constexpr size_t first_read_rows = 128;
/// A window may be larger than the pieces that it was made for.
inline constexpr size_t max_rows = size_t{2} * max_pieces;

/// The rows that the table for pieces `wanted` has, of a range with `count`.
/// Windows overlap, so that a range has few whatever is asked of it.
extent window_for(extent wanted, size_t count);

/// Whether a key is no NIC's. It is then a table's, or UCT_INVALID_RKEY.
inline bool has_marker(const void *packed)
{
    uint32_t marker = 0;
    std::memcpy(&marker, packed, sizeof(marker));
    return marker == invalid_key;
}

/// Of any version. Reads eight bytes, which is all that UCX's own key has.
bool is_table_key(const void *packed);

/// Nothing for the few keys that an older plugin would take for its own.
std::optional<table_key> key_for_table(uint32_t rkey);

/// These throw if what a peer has sent is malformed.
/// Returns the key that reads the table.
uint32_t parse_table_key(const void *packed);
/// Returns the size of the whole table.
size_t parse_header(const void *table);
extent_list<key_row> parse_table(const void *table);

} // namespace rocm_dmabuf::nic
