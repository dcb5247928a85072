// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/key_table.h"
#include "uct/abi/ucp_key.h"

#include <gtest/gtest.h>

#include <map>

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
    bytes body{UINT8_C(3)};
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

bytes table(uint32_t rows, uint8_t domain = 0xff, size_t size = 0xffff,
            uint8_t version = nic::key_table_version)
{
    return bytes_of(nic::table_key{0xffffffff, version, domain,
                                   static_cast<uint16_t>(size), 0x7000, 9,
                                   rows});
}

TEST(ucp_key, hides_tables_under_the_highest_domains_and_gives_them_back)
{
    const bytes plain(24, 5);
    bytes packed =
        ucp_key({{0, {}}, {4, table(2)}, {5, plain}, {6, table(3)}, {9, {7}}});
    const size_t size = packed.size();
    hide_table_keys(packed.data(), size);
    const bytes first = table(2, 4, size);
    const bytes second = table(3, 6, size);
    EXPECT_EQ(
        packed,
        ucp_key({{0, {}}, {5, plain}, {9, {7}}, {62, second}, {63, first}}));
    for (const size_t known_size : {size, size_t{0}}) {
        EXPECT_EQ(
            reveal_table_keys(packed.data(), known_size),
            ucp_key({{0, {}}, {4, first}, {5, plain}, {6, second}, {9, {7}}}));
    }
}

TEST(ucp_key, leaves_a_table_of_another_version_hidden)
{
    const size_t size = ucp_key({{63, table(2)}}).size();
    EXPECT_FALSE(
        reveal_table_keys(ucp_key({{63, table(2, 4, size)}}).data(), size)
            .empty());
    EXPECT_TRUE(
        reveal_table_keys(ucp_key({{63, table(2, 4, size, 1)}}).data(), size)
            .empty());
}

TEST(ucp_key, with_no_table_is_left_alone)
{
    const bytes original = ucp_key({{4, bytes(24, 5)}, {63, bytes(8, 0xff)}});
    bytes packed = original;
    hide_table_keys(packed.data(), packed.size());
    EXPECT_EQ(packed, original);
    EXPECT_TRUE(reveal_table_keys(packed.data(), 0).empty());
}

} // namespace
} // namespace rocm_dmabuf::test
