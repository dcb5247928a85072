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
    uct::abi::has_table_keys(bytes, size);
    std::vector<uint8_t> hidden(bytes, bytes + size);
    uct::abi::hide_table_keys(hidden.data(), size);
    uct::abi::reveal_table_keys(hidden.data(), size);
}

/// What comes before the table: its key, and a range to look up.
struct question {
    nic::table_key key;
    uint64_t address;
    uint64_t length;
};

void try_table(const uint8_t *bytes, size_t size)
{
    question asked{};
    std::memcpy(&asked, bytes, sizeof(asked));
    const auto again = nic::key_for_table(nic::parse_table_key(bytes));
    require(again && again->code == asked.key.code);
    if (nic::parse_header(bytes + sizeof(asked)) > size - sizeof(asked)) {
        return;
    }
    const auto table = nic::parse_table(bytes + sizeof(asked));
    const std::vector<nic::key_row> &rows = table.rows();
    require(!rows.empty() && rows.size() <= nic::max_rows);
    const nic::key_row *found = table.find(asked.address);
    const auto holders =
        std::count_if(rows.begin(), rows.end(), [&](const auto &row) {
            return row.contains(asked.address);
        });
    require(holders == (found != nullptr ? 1 : 0));
    require(found == nullptr || found->contains(asked.address));
    const bool fits =
        found != nullptr && asked.length <= found->end - asked.address;
    require(table.find(asked.address, asked.length) ==
            (fits ? found : nullptr));
    if (asked.length != 0 && table.covers(asked.address, asked.length)) {
        require(table.find(asked.address + asked.length - 1) >= found);
    }
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size != 0) {
        try_ucp_key(bytes, size);
    }
    try {
        if (size >= sizeof(question) + sizeof(nic::table_header) &&
            nic::is_table_key(bytes)) {
            try_table(bytes, size);
        }
    } catch (const error &) {
        // Refused, as it should be.
    }
    return 0;
}
