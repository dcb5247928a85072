// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Once a key has been withdrawn, no peer's engine writes under it.

#include "ipc_pair.h"

#include <csignal>
#include <thread>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 4 * MiB;
constexpr uint64_t message = 1;
constexpr uint64_t later_use = 2;
const char *const still_writing = "is still writing to GPU memory";

/// Until the other rank has used its buffer again, if it gets that far. It
/// calls no progress meanwhile.
void keep_engines_held(rank &self, std::chrono::milliseconds longest)
{
    const auto deadline = std::chrono::steady_clock::now() + longest;
    while (!self.has_message(1) &&
           std::chrono::steady_clock::now() < deadline) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    hold_engines(false);
}

TEST(a_cancelled_receive, leaves_its_buffer_to_the_application)
{
    quick_pair()
        .over_tcp()
        .machine({"--nics=0"})
        .may_log(still_writing)
        .may_log("stale|Connection reset|Endpoint timeout")
        .run([](rank &self) {
            link both(self, {true});
            both.abandon();
            if (self.index() == 0) {
                // The GPU at the other end cannot fetch host memory.
                gpu_count();
                const host_memory sent(size);
                sent.fill(message);
                EXPECT_EQ(both.local.wait(
                              both.local.send(both.ep(), sent.at(), size)),
                          UCS_OK);
                if (ucx_minor() < 22 && plugin_counter("ipc_bytes") < size) {
                    skip_job(
                        "this UCP does not have the sender's engine write");
                }
                hold_engines(true);
                void *request = both.local.send(both.ep(), sent.at(), size);
                while (plugin_counter("ipc_bytes") < 2 * size) {
                    ucp_worker_progress(both.local.get());
                }
                self.send(1, {});
                keep_engines_held(self, std::chrono::milliseconds(300));
                both.local.close_by_force(both.ep());
                both.local.wait(request);
                self.receive(1);
                self.barrier();
                return;
            }
            const pool_memory inbox(size);
            EXPECT_EQ(both.local.wait(both.local.receive(inbox.at(), size)),
                      UCS_OK);
            EXPECT_TRUE(inbox.holds(message));
            void *request = both.local.receive(inbox.at(), size);
            self.receive(0);
            both.local.close_by_force(both.ep());
            EXPECT_NE(both.local.wait(request), UCS_OK);
            inbox.fill(later_use);
            self.send(0, {});
            self.barrier();
            EXPECT_TRUE(inbox.holds(later_use));
        });
}

/// Each half has a key, and rank 0's puts to them could merge into one copy.
/// Rank 1 withdraws the second.
void withdraw_under_a_put(rank &self, const std::function<void()> &writer_waits)
{
    constexpr size_t half = 64 * KiB;
    ipc_side side(self);
    const pool_memory mine(2 * half);
    mine.fill(message);
    if (!side.pair_up()) {
        const registration first(side.sharing, mine.at(), half);
        {
            const registration second(side.sharing, mine.at(half), half);
            for (const registration *each : {&first, &second}) {
                self.send_value(0, mine.at());
                self.send(0, each->pack());
            }
            self.receive(0);
        }
        mine.fill(half, half, later_use);
        if (!self.has_message(0)) {
            self.send(0, {});
        }
        self.await_exit(0);
        EXPECT_TRUE(mine.holds(half, half, later_use));
        return;
    }
    const remote_buffer first(side.sharing, self, 1);
    const remote_buffer second(side.sharing, self, 1);
    hold_engines(true);
    completion done(3);
    for (const size_t offset : {size_t{0}, half / 2, half}) {
        const remote_buffer &to = offset < half ? first : second;
        EXPECT_EQ(side.ipc.start(operation::put, mine.at(offset),
                                 offset < half ? half / 2 : half,
                                 to.address + offset, to.key.get(), &done),
                  UCS_INPROGRESS);
    }
    self.send(1, {});
    writer_waits();
    self.receive(1);
    EXPECT_EQ(side.ipc.wait(done), UCS_OK);
}

TEST(deregistering, waits_for_a_put_in_flight_however_long_that_takes)
{
    quick_pair().logs(still_writing, 1).run([](rank &self) {
        withdraw_under_a_put(self, [&] {
            // Until the other rank has had every chance to give up.
            keep_engines_held(self, std::chrono::seconds(3));
        });
    });
}

TEST(deregistering, does_not_wait_for_a_writer_that_has_been_killed)
{
    quick_pair().kills(0).may_log(still_writing).run([](rank &self) {
        withdraw_under_a_put(self, [] {
            std::this_thread::sleep_for(std::chrono::milliseconds(100));
            raise(SIGKILL);
        });
    });
}

} // namespace
} // namespace rocm_dmabuf::test
