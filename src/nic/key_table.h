// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The remote key of a range of several pieces, and the table that it points to.
// docs/spans.md describes the format.

#include "nic/extent.h"

#include <cstddef>

namespace rocm_dmabuf::nic {

inline constexpr uint8_t key_table_version = 2;
inline constexpr uint32_t max_pieces = 65536;
/// No NIC accepts this key.
inline constexpr uint32_t invalid_key = UINT32_MAX;

struct key_row : extent {
    uint64_t key; ///< as UCX packs it
};

/// Its first eight bytes lie where UCX has its direct and atomic keys.
struct table_key {
    uint32_t marker = invalid_key;
    uint8_t version = key_table_version;
    /// These two are set only in a key that is hidden from other peers.
    uint8_t domain = UINT8_MAX;
    uint16_t ucp_key_size = UINT16_MAX;
    uint64_t address = 0; ///< of the first row, in the owner's host memory
    uint32_t rkey = 0;    ///< for reading the rows
    uint32_t rows = 0;
};
static_assert(sizeof(table_key) == 24 && sizeof(key_row) == 24);

/// Reads eight bytes, which is all that UCX's own key has.
bool is_table_key(const void *packed);

/// Each throws if what a peer has sent is malformed.
table_key parse_table_key(const void *packed);
extent_list<key_row> parse_rows(std::vector<key_row> rows);

} // namespace rocm_dmabuf::nic
