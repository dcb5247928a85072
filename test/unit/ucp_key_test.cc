// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/key_table.h"
#include "uct/abi/ucp_key.h"

#include <gtest/gtest.h>
#include <ucs/memory/memory_type.h>

#include <map>
#include <set>

namespace rocm_dmabuf::test {
namespace {

using bytes = std::vector<uint8_t>;
using uct::abi::hide_table_keys;
using uct::abi::reveal_table_keys;

template <typename Value>
bytes bytes_of(const Value &value)
{
    const auto *start = reinterpret_cast<const uint8_t *>(&value);
    return {start, start + sizeof(value)};
}

bytes ucp_key(const std::map<unsigned, bytes> &keys)
{
    uint64_t map = 0;
    bytes body{UCS_MEMORY_TYPE_ROCM};
    for (const auto &[domain, key] : keys) {
        map |= uint64_t{1} << domain;
        body.push_back(key.size());
        body.insert(body.end(), key.begin(), key.end());
    }
    bytes packed = bytes_of(map);
    packed.insert(packed.end(), body.begin(), body.end());
    // The distances.
    packed.insert(packed.end(), {1, 2, 3, 4, 0xff});
    return packed;
}

bytes table(uint32_t code)
{
    return bytes_of(nic::table_key{nic::invalid_key, code});
}

bytes hidden(uint32_t code, uint32_t domain, uint32_t size,
             uint32_t version = nic::key_table_version)
{
    return bytes_of(nic::table_key{size << 16 | domain << 8 | version, code});
}

TEST(ucp_key, hides_tables_under_the_highest_domains_and_gives_them_back)
{
    const bytes plain(8, 5);
    const bytes original =
        ucp_key({{0, {}}, {4, table(7)}, {5, plain}, {6, table(8)}, {9, {7}}});
    bytes packed = original;
    const size_t size = packed.size();
    EXPECT_TRUE(uct::abi::has_table_keys(packed.data(), size));
    EXPECT_FALSE(uct::abi::may_hide_table_keys(packed.data()));
    hide_table_keys(packed.data(), size);
    EXPECT_EQ(packed, ucp_key({{0, {}},
                               {5, plain},
                               {9, {7}},
                               {62, hidden(8, 6, size)},
                               {63, hidden(7, 4, size)}}));
    EXPECT_TRUE(uct::abi::may_hide_table_keys(packed.data()));
    for (const size_t known_size : {size, size_t{0}}) {
        EXPECT_EQ(reveal_table_keys(packed.data(), known_size), original);
    }
}

TEST(ucp_key, that_passes_as_host_memory_is_revealed_as_rocm_memory)
{
    const bytes original = ucp_key({{4, table(7)}, {6, table(8)}});
    bytes packed = original;
    EXPECT_FALSE(uct::abi::shows_no_key(packed.data()));
    hide_table_keys(packed.data(), packed.size());
    EXPECT_TRUE(uct::abi::shows_no_key(packed.data()));
    uct::abi::pass_as_host_memory(packed.data());
    EXPECT_EQ(uct::abi::memory_type_of(packed.data()), UCS_MEMORY_TYPE_HOST);
    EXPECT_EQ(reveal_table_keys(packed.data(), packed.size()), original);
}

TEST(ucp_key, leaves_hidden_what_it_cannot_read)
{
    const size_t size = ucp_key({{5, table(7)}, {63, table(7)}}).size();
    const auto is_revealed = [](const bytes &key) {
        return !reveal_table_keys(ucp_key({{5, bytes(8, 5)}, {63, key}}).data(),
                                  0)
                    .empty();
    };
    EXPECT_TRUE(is_revealed(hidden(7, 4, size)));
    EXPECT_FALSE(is_revealed(hidden(7, 4, size, 4)));
    EXPECT_FALSE(is_revealed(hidden(7, 5, size)));
    EXPECT_FALSE(is_revealed(hidden(7, 64, size)));
    EXPECT_FALSE(is_revealed(hidden(7, 4, 9)));
    EXPECT_FALSE(is_revealed(hidden(7, 4, 9000)));
    // As versions 1 and 2 hid theirs.
    for (const uint32_t version : {1, 2}) {
        bytes older = table((size + 16) << 16 | 4 << 8 | version);
        older.resize(24, 1);
        EXPECT_FALSE(is_revealed(older));
    }
}

TEST(ucp_key, with_no_table_is_left_alone)
{
    const bytes original = ucp_key({{4, bytes(8, 5)}, {63, bytes(8, 0xff)}});
    bytes packed = original;
    EXPECT_FALSE(uct::abi::has_table_keys(packed.data(), packed.size()));
    hide_table_keys(packed.data(), packed.size());
    EXPECT_EQ(packed, original);
    EXPECT_TRUE(reveal_table_keys(packed.data(), 0).empty());
}

TEST(table_key, carries_nearly_any_key_and_never_looks_like_an_older_one)
{
    // Drivers count in the low byte, above it, or in both.
    for (const uint32_t step : {0x1, 0x100, 0x101}) {
        int refused_in_a_row = 0;
        for (uint32_t rkey = 1; rkey < 100000 * step; rkey += step) {
            const auto key = nic::key_for_table(rkey);
            refused_in_a_row = key ? 0 : refused_in_a_row + 1;
            ASSERT_LT(refused_in_a_row, 2);
            if (key) {
                ASSERT_EQ(nic::parse_table_key(&*key), rkey);
                ASSERT_TRUE(bytes_of(*key)[4] != 1 && bytes_of(*key)[4] != 2);
            }
        }
    }
}

TEST(table_window, covers_its_pieces_and_is_one_of_few)
{
    constexpr size_t count = 1000;
    std::set<std::pair<size_t, size_t>> windows;
    for (size_t first = 0; first < count; ++first) {
        for (size_t past = first + 2; past <= count; ++past) {
            const nic::extent window = nic::window_for({first, past}, count);
            ASSERT_TRUE(window.contains({first, past}) && window.end <= count);
            ASSERT_LE(window.size(),
                      std::max(nic::first_read_rows, 4 * (past - first)));
            windows.emplace(window.start, window.end);
        }
    }
    EXPECT_LE(windows.size(), count / 32);
    EXPECT_LE(nic::window_for({1023, 1023 + nic::max_pieces}, 1 << 20).size(),
              nic::max_rows);
}

} // namespace
} // namespace rocm_dmabuf::test
