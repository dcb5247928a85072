// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// A libFuzzer target for what a peer says about a range of several pieces:
// UCP's key, the table's key inside it, and the table's rows.

#include "nic/key_table.h"
#include "uct/abi/ucp_key.h"
#include "util/error.h"

#include <cstdlib>
#include <cstring>

using namespace rocm_dmabuf;

namespace {

void require(bool condition)
{
    if (!condition) {
        std::abort();
    }
}

void try_ucp_key(const uint8_t *bytes, size_t size)
{
    const std::vector<uint8_t> revealed =
        uct::abi::reveal_table_keys(bytes, size);
    require(revealed.empty() || revealed.size() == size);
    std::vector<uint8_t> hidden(bytes, bytes + size);
    uct::abi::hide_table_keys(hidden.data(), size);
    uct::abi::reveal_table_keys(hidden.data(), size);
}

/// The key's address, being arbitrary, also serves as one to look up.
void try_table(const uint8_t *bytes, size_t size)
{
    const nic::table_key key = nic::parse_table_key(bytes);
    require(key.rows >= 1 && key.rows <= nic::max_pieces);
    std::vector<nic::key_row> rows((size - sizeof(key)) / sizeof(nic::key_row));
    std::copy_n(bytes + sizeof(key), rows.size() * sizeof(nic::key_row),
                reinterpret_cast<uint8_t *>(rows.data()));
    const auto table = nic::parse_rows(rows);
    const nic::key_row *found = table.find(key.address);
    const auto holders =
        std::count_if(rows.begin(), rows.end(), [&](const auto &row) {
            return row.contains(key.address);
        });
    require(holders == (found != nullptr ? 1 : 0));
    require(found == nullptr || found->contains(key.address));
    const bool fits = found != nullptr && key.rkey <= found->end - key.address;
    require(table.find(key.address, key.rkey) == (fits ? found : nullptr));
    if (key.rkey != 0 && table.covers(key.address, key.rkey)) {
        require(table.find(key.address + key.rkey - 1) >= found);
    }
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size != 0) {
        try_ucp_key(bytes, size);
    }
    try {
        if (size >= sizeof(nic::table_key) && nic::is_table_key(bytes)) {
            try_table(bytes, size);
        }
    } catch (const error &) {
        // Refused, as it should be.
    }
    return 0;
}
