// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/key_table.h"

#include "util/error.h"

#include <cstring>

namespace rocm_dmabuf::nic {

bool is_table_key(const void *packed)
{
    uint64_t head = 0;
    std::memcpy(&head, packed, sizeof(head));
    return static_cast<uint32_t>(head) == invalid_key && head != UINT64_MAX;
}

table_key parse_table_key(const void *packed)
{
    // Another version's key may be shorter.
    const uint8_t version =
        static_cast<const uint8_t *>(packed)[offsetof(table_key, version)];
    if (version != key_table_version) {
        throw error(error_kind::unsupported,
                    "its table of keys has version " + std::to_string(version) +
                        ", and this plugin reads version " +
                        std::to_string(key_table_version) +
                        "; use one release on all ranks");
    }
    table_key key;
    std::memcpy(&key, packed, sizeof(key));
    if (key.rows == 0 || key.rows > max_pieces) {
        throw error(error_kind::invalid_argument,
                    "its table of keys has " + std::to_string(key.rows) +
                        " rows, not 1 to " + std::to_string(max_pieces));
    }
    return key;
}

extent_list<key_row> parse_rows(std::vector<key_row> rows)
{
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
