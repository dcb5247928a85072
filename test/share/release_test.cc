// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// When a free or an unmap returns, no responsive peer holds the memory.

#include "share/claims.h"
#include "share/ipc_pair.h"
#include "share/ledger.h"
#include "share/socket.h"
#include "support/hardship.h"
#include "support/job.h"

#include <list>
#include <thread>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 4 * MiB;

TEST(free, leaves_room_for_the_next_allocation_at_once)
{
    quick_pair().machine({"--vram=2G"}).run([](rank &self) {
        link both(self);
        // The ranks may share a GPU, which holds no third of these.
        for (int round = 0; round < 20; ++round) {
            std::unique_ptr<memory> large;
            if (round % 2 == 0) {
                large = std::make_unique<pool_memory>(800 * MiB);
            } else {
                large = std::make_unique<vmm_memory>(800 * MiB);
            }
            both.transfer(all_operations[round % 3], *large, 0, MiB,
                          route::ipc);
            if (self.index() == 1) {
                const uint64_t before = vram_in_use();
                large.reset();
                EXPECT_EQ(before - vram_in_use(), 800 * MiB);
            }
            self.barrier();
        }
    });
}

// ROCr hands a fragment out again at once, and the importer maps its block.
TEST(free, of_a_fragment_waits_for_the_puts_into_it)
{
    quick_pair().may_log("has not let go").run([](rank &self) {
        ipc_side side(self);
        const pool_memory neighbour(64 * KiB);
        auto fragment = std::make_unique<pool_memory>(64 * KiB);
        neighbour.fill(self.index());
        if (!side.pair_up()) {
            const auto kept = side.offer(neighbour);
            const auto lent = side.offer(*fragment);
            self.barrier();
            fragment.reset();
            self.send(0, {});
            self.barrier();
            return;
        }
        const remote_buffer kept(side.sharing, self, 1);
        const remote_buffer lent(side.sharing, self, 1);
        hold_engines(true);
        completion put;
        side.ipc.start(operation::put, fragment->at(), 64 * KiB, lent.address,
                       lent.key.get(), &put);
        const auto start = std::chrono::steady_clock::now();
        self.barrier();
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        EXPECT_TRUE(!self.has_message(1) ||
                    std::chrono::steady_clock::now() - start >=
                        share::release_timeout);
        hold_engines(false);
        self.receive(1);
        EXPECT_EQ(side.ipc.wait(put), UCS_OK);
        EXPECT_EQ(side.get(neighbour, kept), UCS_OK);
        EXPECT_TRUE(neighbour.holds(1));
        self.barrier();
    });
}

TEST(free, waits_only_once_for_an_importer_that_has_stopped)
{
    quick_pair()
        .env("UCX_LOG_LEVEL", "diag")
        .logs("has not let go of freed GPU memory", 1)
        .run([](rank &self) {
            constexpr size_t count = 8;
            ipc_side side(self);
            if (side.pair_up()) {
                std::list<remote_buffer> borrowed;
                while (borrowed.size() <= count) {
                    borrowed.emplace_back(side.sharing, self, 1);
                }
                self.send_value(1, getpid());
                self.barrier();
                return;
            }
            std::list<pool_memory> lent;
            std::list<std::unique_ptr<registration>> registered;
            while (lent.size() <= count) {
                registered.push_back(side.offer(lent.emplace_back(size)));
            }
            const auto importer = self.receive_value<pid_t>(0);
            const uint64_t before = vram_in_use();
            {
                const stopped_process standing(importer);
                while (lent.size() > 1) {
                    lent.pop_back();
                }
            }
            EXPECT_TRUE(eventually(
                [&] { return before - vram_in_use() == count * size; }));
            self.barrier();
        });
}

TEST(free, does_not_wait_for_an_importer_that_has_died)
{
    quick_pair().kills(0).run([](rank &self) {
        ipc_side side(self);
        if (side.pair_up()) {
            const remote_buffer borrowed(side.sharing, self, 1);
            raise(SIGKILL);
        }
        auto lent = std::make_unique<pool_memory>(size);
        const auto registered = side.offer(*lent);
        self.await_exit(0);
        lent.reset();
        EXPECT_EQ(plugin_counter("exports"), 2U);
    });
}

TEST(importer, lets_go_of_a_dead_peer_under_copies_that_nobody_collects)
{
    quick_pair()
        .kills(1)
        .env("UCX_ROCM_IPC_SIGPOOL_MAX_ELEMS", "4096")
        .run([](rank &self) {
            ipc_side side(self);
            const pool_memory mine(16 * MiB);
            if (!side.pair_up()) {
                const auto registered = side.offer(mine);
                self.receive(0);
                raise(SIGKILL);
            }
            const remote_buffer theirs(side.sharing, self, 1);
            hold_engines(true);
            completion gets(256);
            for (size_t offset = 0; offset < 2 * MiB; offset += 8 * KiB) {
                ASSERT_EQ(side.ipc.start(operation::get, mine.at(offset), KiB,
                                         theirs.address + offset,
                                         theirs.key.get(), &gets),
                          UCS_INPROGRESS);
            }
            self.send(1, {});
            self.await_exit(1);
            hold_engines(false);
            EXPECT_TRUE(eventually([] {
                return plugin_counter("ipc_mapped_bytes") == 0 &&
                       vram_in_use() < 32 * MiB;
            }));
            EXPECT_EQ(side.ipc.wait(gets), UCS_ERR_CONNECTION_RESET);
        });
}

TEST(put, that_arrived_is_a_success_though_its_target_has_left)
{
    quick_pair().kills(1).run([](rank &self) {
        ipc_side side(self);
        const pool_memory mine(size);
        mine.fill(self.index());
        if (!side.pair_up()) {
            const auto registered = side.offer(mine);
            raise(eventually([&] { return mine.holds(0); }) ? SIGKILL
                                                            : SIGTERM);
        }
        const remote_buffer theirs(side.sharing, self, 1);
        completion put;
        ASSERT_EQ(side.ipc.start(operation::put, mine.at(), size,
                                 theirs.address, theirs.key.get(), &put),
                  UCS_INPROGRESS);
        self.await_exit(1);
        EXPECT_EQ(side.ipc.wait(put), UCS_OK);
        EXPECT_EQ(side.ipc.flush(), UCS_OK);
    });
}

TEST(unmap, revokes_that_buffer_alone_and_only_if_rocr_agrees)
{
    quick_pair().logs("freed while registered", 1).run([](rank &self) {
        ipc_side side(self);
        vmm_memory mine(3 * size, 3);
        mine.fill(self.index());
        if (!side.pair_up()) {
            const auto registered = side.offer(mine);
            self.barrier();
            EXPECT_NE(hsa_amd_vmem_unmap(mine.at(), size / 2),
                      HSA_STATUS_SUCCESS);
            mine.remap(size);
            self.barrier();
            self.barrier();
            return;
        }
        const remote_buffer theirs(side.sharing, self, 1);
        const auto get = [&](size_t offset) {
            return side.ipc.run(operation::get, mine.at(offset), size,
                                theirs.address + offset, theirs.key.get());
        };
        completion earlier;
        side.ipc.start(operation::get, mine.at(), KiB, theirs.address,
                       theirs.key.get(), &earlier);
        self.barrier();
        self.barrier();
        EXPECT_EQ(side.ipc.wait(earlier), UCS_OK);
        EXPECT_EQ(get(0), UCS_OK);
        EXPECT_EQ(get(2 * size), UCS_OK);
        EXPECT_EQ(get(size), UCS_ERR_CONNECTION_RESET);
        EXPECT_TRUE(mine.holds(0, size, 1));
        EXPECT_TRUE(mine.holds(size, size, 0, size));
        EXPECT_TRUE(mine.holds(2 * size, size, 1, 2 * size));
        self.barrier();
    });
}

TEST(own_buffer, that_was_unmapped_fails_a_transfer)
{
    quick_pair().logs("neither host nor GPU memory", 1).run([](rank &self) {
        ipc_side side(self);
        vmm_memory mine(size);
        mine.fill(1);
        if (!side.pair_up()) {
            const auto registered = side.offer(mine);
            self.barrier();
            EXPECT_TRUE(mine.holds(1));
            return;
        }
        const remote_buffer theirs(side.sharing, self, 1);
        mine.unmap(0);
        EXPECT_EQ(side.ipc.run(operation::put, mine.at(), size, theirs.address,
                               theirs.key.get()),
                  UCS_ERR_INVALID_ADDR);
        self.barrier();
    });
}

} // namespace
} // namespace rocm_dmabuf::test
