// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/allocation_index.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <thread>

namespace rocm_dmabuf::test {
namespace {

class allocation_index : public testing::Test {
protected:
    uint64_t add(uintptr_t base, size_t size, uint64_t id)
    {
        return index.insert({base, size, id}, displaced).id;
    }

    uint64_t id_at(uintptr_t address) const
    {
        return index.find(address).value_or(rocm::allocation{}).id;
    }

    rocm::allocation_index index;
    std::vector<rocm::allocation> displaced;
};

TEST_F(allocation_index, tells_neighbours_in_one_page_apart)
{
    add(0x1000, 0x100, 1);
    add(0x1100, 0x100, 2);
    EXPECT_EQ(id_at(0xfff), 0U);
    EXPECT_EQ(id_at(0x1000), 1U);
    EXPECT_EQ(id_at(0x10ff), 1U);
    EXPECT_EQ(id_at(0x1100), 2U);
    EXPECT_EQ(id_at(0x1200), 0U);
}

TEST_F(allocation_index, keeps_a_known_range_and_displaces_overlapping_ones)
{
    add(0x1000, 0x1000, 1);
    add(0x2000, 0x1000, 2);
    add(0x3000, 0x1000, 3);
    EXPECT_EQ(add(0x1000, 0x1000, 4), 1U);
    EXPECT_TRUE(displaced.empty());
    EXPECT_EQ(add(0x1800, 0x1800, 5), 5U);
    ASSERT_EQ(displaced.size(), 2U);
    EXPECT_EQ(displaced[0].id, 1U);
    EXPECT_EQ(displaced[1].id, 2U);
    EXPECT_EQ(id_at(0x1000), 0U);
    EXPECT_EQ(id_at(0x3000), 3U);
}

TEST_F(allocation_index, forgets_an_earlier_answer_when_the_address_is_reused)
{
    add(0x1000, 0x1000, 1);
    EXPECT_EQ(id_at(0x1800), 1U);
    EXPECT_EQ(index.remove(0x1fff, 1).size(), 1U);
    EXPECT_EQ(id_at(0x1800), 0U);
    add(0x1000, 0x1000, 2);
    EXPECT_EQ(id_at(0x1800), 2U);
}

TEST_F(allocation_index, marks_an_allocation_but_not_its_successor)
{
    add(0x1000, 0x1000, 1);
    const rocm::allocation first = index.all().at(0);
    EXPECT_TRUE(index.set_mark(first, rocm::mark_watched, true));
    EXPECT_EQ(index.all().at(0).marks, rocm::mark_watched);
    index.remove(0x1000, 1);
    add(0x1000, 0x1000, 2);
    EXPECT_FALSE(index.set_mark(first, rocm::mark_watched, true));
    EXPECT_EQ(index.all().at(0).marks, 0);
}

TEST_F(allocation_index, agrees_with_a_plain_table_as_it_grows_and_shrinks)
{
    constexpr size_t slots = 3000;
    constexpr size_t pitch = 3 * rocm::page_size;
    std::vector<uint64_t> ids(slots);
    std::mt19937 random(1);
    const auto check = [&](size_t slot) {
        const auto found = index.find((slot + 1) * pitch + random() % 5000);
        ASSERT_EQ(found ? found->id : 0, ids[slot]) << slot;
        ASSERT_FALSE(index.find((slot + 1) * pitch + 5000));
    };
    for (size_t step = 0; step < 20 * slots; ++step) {
        // Upwards, downwards and at random, mostly adding or mostly removing.
        const size_t phase = step / slots;
        const std::array orders{step % slots, slots - 1 - step % slots,
                                size_t{random() % slots}};
        const size_t slot = orders[phase % 3];
        check(slot);
        index.remove((slot + 1) * pitch, pitch);
        ids[slot] = 0;
        if ((random() % 16 != 0) == (phase % 2 == 0)) {
            std::vector<rocm::allocation> displaced;
            ids[slot] = rocm::next_allocation_id();
            index.insert({(slot + 1) * pitch, 5000, ids[slot]}, displaced);
        }
        check(slot);
        check(random() % slots);
        ASSERT_FALSE(HasFailure());
    }
    EXPECT_EQ(index.all().size(),
              slots - std::count(ids.begin(), ids.end(), 0));
}

TEST_F(allocation_index, never_gives_a_reading_thread_an_older_answer)
{
    constexpr uint64_t last = 500;
    std::vector<std::thread> readers(3);
    for (std::thread &reader : readers) {
        reader = std::thread([&] {
            for (uint64_t newest = 0; newest != last;) {
                const uint64_t seen = id_at(0x1000);
                EXPECT_GE(seen, newest);
                newest = seen;
                std::this_thread::yield();
            }
        });
    }
    for (uint64_t id = 1; id <= last; ++id) {
        add(0x1000, id, id);
    }
    for (std::thread &reader : readers) {
        reader.join();
    }
}

} // namespace
} // namespace rocm_dmabuf::test
