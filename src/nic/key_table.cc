// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/key_table.h"

#include "util/error.h"

namespace rocm_dmabuf::nic {
namespace {

// A driver's keys may all have one byte in common. The top byte of this product
// depends on all four, so a key that cannot be used is followed by one that
// can.
constexpr uint32_t mixer = 0x9e3779b1;
constexpr uint32_t unmixer = 0x0e8b2f51;
static_assert(mixer * unmixer == 1);

/// Versions 1 and 2 had keys of 24 bytes, with their number in the fifth.
bool is_older(const table_key &key)
{
    const uint8_t fifth_byte = key.code;
    return fifth_byte == 1 || fifth_byte == 2;
}

table_key key_at(const void *packed)
{
    table_key key;
    std::memcpy(&key, packed, sizeof(key));
    return key;
}

error other_version(uint32_t version)
{
    return {error_kind::unsupported, "its table of keys has version " +
                                         std::to_string(version) +
                                         ", and this plugin reads version " +
                                         std::to_string(key_table_version) +
                                         "; use one release on all ranks"};
}

} // namespace

extent window_for(extent wanted, size_t count)
{
    if (count <= first_read_rows) {
        return {0, count};
    }
    for (uint64_t step = first_read_rows / 2;; step *= 2) {
        const uint64_t start = wanted.start / step * step;
        if (wanted.end <= start + 2 * step) {
            return {start, std::min(start + 2 * step, count)};
        }
    }
}

bool is_table_key(const void *packed)
{
    return has_marker(packed) && key_at(packed).code != invalid_key;
}

std::optional<table_key> key_for_table(uint32_t rkey)
{
    const table_key key{invalid_key, __builtin_bswap32(rkey * mixer)};
    return is_table_key(&key) && !is_older(key) ? std::optional(key)
                                                : std::nullopt;
}

uint32_t parse_table_key(const void *packed)
{
    const table_key key = key_at(packed);
    if (is_older(key)) {
        throw other_version(key.code & UINT8_MAX);
    }
    return __builtin_bswap32(key.code) * unmixer;
}

size_t parse_header(const void *table)
{
    table_header header;
    std::memcpy(&header, table, sizeof(header));
    if (header.version != key_table_version) {
        throw other_version(header.version);
    }
    if (header.rows == 0 || header.rows > max_rows) {
        throw error(error_kind::invalid_argument,
                    "its table of keys has " + std::to_string(header.rows) +
                        " rows, not 1 to " + std::to_string(max_rows));
    }
    return table_size(header.rows);
}

extent_list<key_row> parse_table(const void *table)
{
    const size_t size = parse_header(table) - sizeof(table_header);
    std::vector<key_row> rows(size / sizeof(key_row));
    std::memcpy(rows.data(),
                static_cast<const char *>(table) + sizeof(table_header), size);
    for (size_t i = 0; i < rows.size(); ++i) {
        if (rows[i].end <= rows[i].start ||
            (i != 0 && rows[i].start != rows[i - 1].end)) {
            throw error(error_kind::invalid_argument,
                        "its table of keys is out of order at row " +
                            std::to_string(i));
        }
    }
    return extent_list(std::move(rows));
}

} // namespace rocm_dmabuf::nic
