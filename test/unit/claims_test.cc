// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/claimant.h"

#include <gtest/gtest.h>

#include <fcntl.h>

namespace rocm_dmabuf::test {
namespace {

class claims : public testing::Test {
protected:
    std::shared_ptr<share::claimant> importer()
    {
        return std::make_shared<share::claimant>(board.admit());
    }

    share::ledger book;
    share::claim_board board;
};

TEST_F(claims, last_until_their_last_holder_in_any_seat_lets_go)
{
    const share::lease shared = book.open_lease();
    const share::lease other = book.open_lease();
    const auto first = importer();
    auto both = first->claim(other, shared);
    auto again = first->claim(shared);
    auto elsewhere = importer()->claim(shared);
    both.reset();
    EXPECT_FALSE(board.is_claimed(other));
    elsewhere.reset();
    EXPECT_TRUE(board.is_claimed(shared));
    again.reset();
    EXPECT_FALSE(board.is_claimed(shared));
}

TEST_F(claims, on_a_slots_older_lease_hide_none_on_its_newer)
{
    const share::lease older = book.open_lease();
    book.revoke(older);
    const share::lease newer = book.open_lease();
    ASSERT_EQ(newer.slot, older.slot);
    const auto one = importer();
    auto early = one->claim(older);
    EXPECT_FALSE(board.is_claimed(newer));
    const auto current = one->claim(newer);
    early.reset();
    one->claim(older);
    EXPECT_TRUE(board.is_claimed(newer));
}

TEST_F(claims, survive_the_closing_of_another_descriptor_of_their_file)
{
    const share::lease subject = book.open_lease();
    const auto held = importer()->claim(subject);
    board.admit();
    EXPECT_TRUE(board.is_claimed(subject));
}

TEST_F(claims, of_an_importer_that_has_left_are_void_and_its_seat_is_free)
{
    const share::lease subject = book.open_lease();
    {
        const share::seat left = board.admit();
        ASSERT_EQ(pwrite(left.file.get(), &subject.serial, 8,
                         offsetof(share::seat_page, claims) + 8 * subject.slot),
                  8);
        EXPECT_TRUE(board.is_claimed(subject));
    }
    EXPECT_FALSE(board.is_claimed(subject));
    const share::seat next = board.admit();
    EXPECT_EQ(next.number, 0U);
    EXPECT_FALSE(board.is_claimed(subject));
}

TEST_F(claims, are_awaited_unless_their_importer_is_still_silent)
{
    const share::lease subject = book.open_lease();
    const auto late = importer();
    const auto held = late->claim(subject);
    EXPECT_FALSE(board.await_release({subject}, 1));
    EXPECT_TRUE(board.await_release({subject}, 2));
    late->note_heard(3);
    EXPECT_FALSE(board.await_release({subject}, 3));
    EXPECT_FALSE(board.await_release({subject}, 4));
}

TEST(ledger, says_so_if_its_news_have_been_overwritten)
{
    share::ledger book;
    const share::ledger_view view(book.fd());
    uint64_t heard = 0;
    book.announce({{7, 0}, {}, {9, 0}});
    EXPECT_EQ(view.news_since(heard), (std::vector<uint64_t>{7, 9}));
    for (uint64_t serial = 10; serial < 5000; ++serial) {
        book.announce({{serial, 0}});
    }
    EXPECT_EQ(view.news_since(heard), std::nullopt);
    EXPECT_EQ(view.news_since(heard), std::vector<uint64_t>{});
}

} // namespace
} // namespace rocm_dmabuf::test
