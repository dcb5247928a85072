// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/registration_table.h"

#include <gtest/gtest.h>

#include <future>
#include <thread>

namespace rocm_dmabuf::test {
namespace {

struct hold final : nic::registration {
    bool revoke() noexcept override
    {
        ++revocations;
        return lets_go;
    }

    bool lets_go = true;
    int revocations = 0;
};

TEST(registration_table, revokes_each_hold_on_one_buffer_once)
{
    nic::registration_table table;
    std::array<hold, 4> holds;
    holds[2].lets_go = false;
    table.add(1, holds[0]);
    table.add(2, holds[1]);
    table.add(2, holds[2]);
    table.add(3, holds[3]);

    const auto [revoked, stuck] = table.revoke(2);
    EXPECT_EQ(revoked, 1U);
    EXPECT_EQ(stuck, 1U);
    table.revoke(2);
    EXPECT_EQ(holds[0].revocations + holds[3].revocations, 0);
    EXPECT_EQ(holds[1].revocations, 1);
    EXPECT_EQ(holds[2].revocations, 1);
}

TEST(registration_table, leaves_removed_and_forgotten_holds_alone)
{
    nic::registration_table table;
    std::array<hold, 3> holds;
    for (hold &each : holds) {
        table.add(1, each);
    }
    int ended = 0;
    const auto end = [&] { return ++ended != 0; };
    table.remove(1, holds[0], end);
    table.remove(1, holds[2], [] { return false; });
    table.forget_if(
        [&](nic::registration &each) { return &each == &holds[1]; });
    EXPECT_EQ(table.revoke(1).revoked, 1U);
    EXPECT_EQ(holds[2].revocations, 1);
    table.remove(1, holds[2], end);
    EXPECT_EQ(ended, 2) << "a revoked handle is still deregistered";
}

TEST(registration_table, makes_a_free_wait_for_another_threads_deregistration)
{
    nic::registration_table table;
    hold only;
    table.add(1, only);
    std::promise<void> ending;
    std::atomic<bool> ended{false};
    std::thread deregistering([&] {
        table.remove(1, only, [&] {
            ending.set_value();
            std::this_thread::sleep_for(std::chrono::milliseconds(50));
            return ended = true;
        });
    });
    ending.get_future().wait();
    EXPECT_EQ(table.revoke(1).revoked, 0U);
    EXPECT_TRUE(ended);
    deregistering.join();
}

} // namespace
} // namespace rocm_dmabuf::test
