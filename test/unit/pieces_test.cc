// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/pieces.h"

#include <gtest/gtest.h>

namespace rocm_dmabuf::test {
namespace {

constexpr uint64_t page = rocm::page_size;
using bounds = std::vector<std::pair<uint64_t, uint64_t>>;

/// Everything is in pages.
bounds cut(const bounds &buffers, uint64_t start, uint64_t end, uint64_t most)
{
    std::vector<rocm::allocation> members;
    for (const auto &[first, last] : buffers) {
        members.push_back({first * page, (last - first) * page});
    }
    bounds found;
    for (const nic::piece &each :
         nic::pieces_of(members, {start * page, end * page}, most * page)) {
        found.emplace_back(each.start / page, each.end / page);
    }
    return found;
}

TEST(pieces, are_the_ranges_parts_in_each_buffer)
{
    EXPECT_EQ(cut({{8, 20}}, 10, 11, 100), (bounds{{10, 11}}));
    EXPECT_EQ(cut({{8, 20}, {20, 21}, {21, 40}}, 19, 22, 100),
              (bounds{{19, 20}, {20, 21}, {21, 22}}));
}

TEST(pieces, of_a_long_range_have_the_size_of_the_largest_region)
{
    EXPECT_EQ(cut({{3, 38}}, 14, 38, 10),
              (bounds{{14, 24}, {24, 34}, {34, 38}}));
    EXPECT_EQ(cut({{3, 38}}, 20, 30, 10), (bounds{{20, 30}}));
}

TEST(extent_list, finds_rows_of_unequal_sizes)
{
    const nic::extent_list<nic::extent> list(
        {{10, 20}, {20, 21}, {21, 50}, {50, 60}});
    for (uint64_t address = 0; address < 70; ++address) {
        const nic::extent *row = list.find(address);
        ASSERT_EQ(row != nullptr, address >= 10 && address < 60);
        EXPECT_TRUE(row == nullptr || row->contains(address));
        for (const uint64_t length : {1, 2, 10, 30}) {
            const bool fits = row != nullptr && address + length <= row->end;
            EXPECT_EQ(list.find(address, length), fits ? row : nullptr);
        }
    }
    EXPECT_TRUE(list.covers(10, 50));
    EXPECT_FALSE(list.covers(10, 51));
    EXPECT_FALSE(list.covers(11, UINT64_MAX));
}

} // namespace
} // namespace rocm_dmabuf::test
