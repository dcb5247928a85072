// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// rocm_ipc as UCP's applications meet it.

#include "support/job.h"
#include "support/leak_check.h"
#include "support/ucp_link.h"

#include <csignal>
#include <thread>

namespace rocm_dmabuf::test {
namespace {

// Whether TCP replaces shared memory, and whether peers' errors are handled.
class ipc : public testing::TestWithParam<std::tuple<bool, bool>> {
protected:
    static job pair()
    {
        // After a keepalive, TCP's flush waits for the peer, which may sleep.
        job two = job().ranks(2).env("UCX_KEEPALIVE_INTERVAL", "inf");
        return std::get<0>(GetParam()) ? two.over_tcp()
                                       : two.env("UCX_MM_ERROR_HANDLING", "y");
    }

    static link_options options()
    {
        link_options chosen;
        chosen.peer_errors = std::get<1>(GetParam());
        return chosen;
    }
};

INSTANTIATE_TEST_SUITE_P(
    beside, ipc, testing::Combine(testing::Bool(), testing::Bool()),
    [](const auto &info) {
        return std::string(std::get<0>(info.param) ? "tcp" : "sm") +
               (std::get<1>(info.param) ? "_with_peer_errors" : "");
    });

TEST_P(ipc, carries_puts_and_gets_of_every_size)
{
    pair().run([](rank &self) {
        link both(self, options());
        const pool_memory mine(17 * MiB, self.index() % gpu_count());
        for (const size_t size :
             {size_t{1}, size_t{8}, size_t{127}, 4 * KiB + 1, 64 * KiB,
              2 * MiB + 123, 16 * MiB}) {
            both.transfer(operation::put, mine, 4099, size, route::ipc);
            both.transfer(operation::get, mine, 4099, size, route::ipc);
        }
        both.transfer(operation::tag, mine, 1, 16 * MiB, route::ipc);
    });
}

TEST_P(ipc, carries_every_kind_of_memory)
{
    pair().env("HSA_ENABLE_IPC_MODE_LEGACY", "1").run([](rank &self) {
        link both(self, options());
        const int gpu = self.index() % gpu_count();
        both.transfer_all(pool_memory(6 * MiB, gpu), 2 * MiB + 512, MiB,
                          route::ipc);
        both.transfer_all(fragment_memory(MiB / 2, gpu), 4095, MiB / 4,
                          route::ipc);
        both.transfer_all(vmm_memory(4 * MiB, 1, gpu), MiB + 1, MiB,
                          route::ipc);
        // The two sides' boundaries fall in different places.
        both.transfer_all(vmm_memory(8 * MiB, self.index() == 0 ? 8 : 32, gpu),
                          77, 7 * MiB, route::ipc);
        both.transfer_all(pool_memory(2 * GiB + 4 * KiB, gpu), 2 * GiB - MiB,
                          MiB + 4 * KiB, route::ipc);
        both.transfer_all(pool_memory(5 * GiB, gpu), 4 * GiB + 9, MiB,
                          route::ipc);
    });
}

TEST(ipc_engine, is_a_copy_engine_of_the_initiators_own_gpu)
{
    job()
        .ranks(2)
        .view(gpu_view::all)
        .machine({"--gpus=2"})
        .run([](rank &self) {
            link both(self);
            const pool_memory other_gpu(8 * MiB, self.index());
            both.transfer(operation::put, other_gpu, 0, 8 * MiB, route::ipc);
            both.transfer(operation::get, other_gpu, 0, 8 * MiB, route::ipc);
            EXPECT_EQ(process_counter(self.index() == 0 ? "gpu1.copies"
                                                        : "gpu0.copies"),
                      0U);
            // Within one GPU, ROCr prefers a kernel from 1 MiB on.
            const pool_memory same_gpu(8 * MiB);
            both.transfer_all(same_gpu, 0, MiB - 1, route::ipc);
            EXPECT_EQ(machine_counter("gpu.copies.kernel"), 0U);
        });
}

TEST(ipc_transfer, works_between_two_workers_of_one_process)
{
    job().run([](rank &) {
        const context ucp;
        worker reader(ucp);
        worker owner(ucp);
        const pool_memory from(4 * MiB);
        const pool_memory to(4 * MiB);
        from.fill(1);
        ucp_ep_h ep = reader.connect(owner.address());
        const mapping lent(ucp, from);
        const route_meter meter;
        EXPECT_EQ(reader.wait(remote_region(ep, lent.pack()).get(to.at(), 0)),
                  UCS_OK);
        const remote_region region(ep, lent.pack());
        void *request = region.get(to.at(), 4 * MiB);
        while (ucp_request_check_status(request) == UCS_INPROGRESS) {
            ucp_worker_progress(owner.get());
            ucp_worker_progress(reader.get());
        }
        EXPECT_EQ(reader.wait(request), UCS_OK);
        EXPECT_TRUE(meter.shows(route::ipc, 4 * MiB));
        EXPECT_TRUE(to.holds(1));
    });
}

TEST(ipc_transfer, goes_by_another_lane_if_export_or_import_fails)
{
    for (const char *fault : {"export", "import"}) {
        job()
            .ranks(2)
            .logs("leaves a buffer to a slower transport.*cannot", 2)
            .may_log("leaves a buffer")
            .run([&](rank &self) {
                link both(self);
                const pool_memory mine(4 * MiB);
                inject_fault(fault);
                both.transfer_all(mine, 0, 4 * MiB, route::staging);
                clear_faults();
                both.transfer_all(mine, 0, 4 * MiB, route::ipc);
            });
    }
}

/// Rank 1 lends `size` bytes that hold pattern 1; rank 0 runs `use`.
void borrow(rank &self, link_options options, size_t size,
            const std::function<void(link &, const remote_region &,
                                     const memory &, ucp_mem_h)> &use)
{
    link both(self, options);
    const pool_memory mine(size, self.index() % gpu_count());
    mine.fill(self.index());
    const mapping mapped(both.ucp, mine);
    if (self.index() == 1) {
        // The exporter makes no progress call until the very end.
        self.while_waiting = nullptr;
        self.send(0, mapped.pack());
        self.receive(0);
        self.while_waiting = [&] { ucp_worker_progress(both.local.get()); };
        self.barrier();
        return;
    }
    use(both, remote_region(both.ep(), self.receive(1)), mine, mapped.get());
    self.send(1, {});
    self.barrier();
}

void release(void *request)
{
    ASSERT_FALSE(UCS_PTR_IS_ERR(request));
    if (request != nullptr) {
        ucp_request_free(request);
    }
}

TEST_P(ipc, takes_120000_operations_without_progress)
{
    if (options().stages_gets()) {
        GTEST_SKIP() << "this UCX's gets need the peer's progress";
    }
    constexpr size_t count = 120000;
    constexpr size_t block = 136;
    pair().env("UCX_ROCM_IPC_SIGPOOL_MAX_ELEMS", "16").run([](rank &self) {
        link_options sleeping = options();
        sleeping.wakeup = true;
        borrow(self, sleeping, 2 * count * block,
               [](link &both, const remote_region &theirs, const memory &mine,
                  ucp_mem_h memh) {
                   const route_meter meter;
                   // Backwards, so that no two can be merged.
                   for (size_t i = count; i-- > 0;) {
                       release(theirs.get(mine.at(i * block), block, i * block,
                                          memh));
                   }
                   EXPECT_EQ(both.local.flush(both.ep()), UCS_OK);
                   EXPECT_TRUE(meter.shows(route::ipc, count * block));
                   EXPECT_TRUE(mine.holds(0, count * block, 1));

                   const size_t half = count * block;
                   for (size_t i = 0; i < count; ++i) {
                       release(theirs.put(mine.at(half + i * block), block,
                                          i * block, memh));
                   }
                   EXPECT_EQ(both.local.flush(both.ep()), UCS_OK);
                   EXPECT_EQ(both.local.wait(theirs.get(mine.at(), half)),
                             UCS_OK);
                   EXPECT_TRUE(mine.holds(0, half, 0, half));
               });
    });
}

TEST_P(ipc, reports_an_early_failure_at_the_flush)
{
    if (options().stages_gets()) {
        GTEST_SKIP() << "this UCX's gets need the peer's progress";
    }
    pair()
        .logs("the GPU reported a failed copy", 1)
        .may_log("flush.*Input/output error")
        .run([](rank &self) {
            borrow(self, options(), 8 * MiB,
                   [](link &both, const remote_region &theirs,
                      const memory &mine, ucp_mem_h memh) {
                       inject_fault("copy:min-size=2K");
                       for (size_t offset = 0; offset < 8 * MiB;
                            offset += 4 * KiB) {
                           release(
                               theirs.get(mine.at(offset),
                                          offset == 12 * KiB ? 2 * KiB : KiB,
                                          offset, memh));
                       }
                       EXPECT_EQ(both.local.flush(both.ep()), UCS_ERR_IO_ERROR);
                   });
        });
}

TEST(ipc_peer, that_is_killed_gives_an_error_and_no_abort)
{
    enum moment { before_first_use, when_idle, during_a_copy };
    for (const moment when : {before_first_use, when_idle, during_a_copy}) {
        job().ranks(2).over_tcp().kills(1).run([&](rank &self) {
            link_options handled;
            handled.peer_errors = true;
            link both(self, handled);
            const pool_memory mine(4 * MiB);
            const mapping mapped(both.ucp, mine);
            if (self.index() == 1) {
                self.send(0, mapped.pack());
                self.receive(0);
                raise(SIGKILL);
            }
            both.abandon();
            const std::string key = self.receive(1);
            const auto kill_peer = [&] {
                self.send(1, {});
                self.await_exit(1);
            };
            if (when == before_first_use) {
                kill_peer();
            }
            const remote_region theirs(both.ep(), key);
            if (when == when_idle) {
                EXPECT_EQ(both.local.wait(theirs.get(mine.at(), MiB)), UCS_OK);
                kill_peer();
            }
            if (when == during_a_copy) {
                hold_engines(true);
            }
            void *request = theirs.get(mine.at(), 4 * MiB, 0, mapped.get());
            if (when == during_a_copy) {
                kill_peer();
                hold_engines(false);
            }
            EXPECT_NE(both.local.wait(request), UCS_OK);
            EXPECT_TRUE(eventually([&] {
                ucp_worker_progress(both.local.get());
                return both.local.peer_error() != UCS_OK &&
                       plugin_counter("ipc_mapped_bytes") == 0;
            }));
        });
    }
}

TEST(ipc_cache, tells_peers_and_views_apart_in_four_threads)
{
    static constexpr size_t view = 256 * KiB;
    job().ranks(4).run([](rank &self) {
        link_options threaded;
        threaded.threads = true;
        link all(self, threaded);
        std::vector<std::unique_ptr<pool_memory>> views;
        std::vector<std::unique_ptr<mapping>> mappings;
        if (self.index() != 0) {
            self.send(0, all.local.address());
            for (int i = 0; i < 4; ++i) {
                views.push_back(std::make_unique<pool_memory>(view));
                views.back()->fill(10 * self.index() + i);
                mappings.push_back(
                    std::make_unique<mapping>(all.ucp, *views.back()));
                self.send(0, mappings.back()->pack());
            }
            self.barrier();
            // One to learn the block's extent, and one to send it.
            EXPECT_EQ(plugin_counter("exports"), 2U);
            return;
        }
        std::map<int, strings> offers;
        for (int peer = 1; peer < 4; ++peer) {
            for (int message = 0; message < 5; ++message) {
                offers[peer].push_back(self.receive(peer));
            }
        }
        std::vector<std::thread> threads(4);
        for (std::thread &each : threads) {
            each = std::thread([&] {
                worker own(all.ucp);
                const pool_memory mine(view);
                for (const auto &[peer, offer] : offers) {
                    ucp_ep_h ep = own.connect(offer[0]);
                    for (int i = 0; i < 4; ++i) {
                        const remote_region theirs(ep, offer[1 + i]);
                        EXPECT_EQ(own.wait(theirs.get(mine.at(), view)),
                                  UCS_OK);
                        EXPECT_TRUE(mine.holds(10 * peer + i));
                    }
                }
                own.disconnect();
            });
        }
        for (std::thread &each : threads) {
            each.join();
        }
        EXPECT_EQ(plugin_counter("ipc_imports"), 3U);
        EXPECT_EQ(plugin_counter("ipc_bytes"), 4 * 3 * 4 * view);
        self.barrier();
    });
}

TEST(ipc_cache, leaves_nothing_after_1000_rounds_of_growing_buffers)
{
    job().ranks(2).zero_copy().run([](rank &self) {
        link both(self);
        // A peer's ledger stays open from the first import on.
        both.transfer(operation::tag, pool_memory(KiB), 0, KiB, route::ipc);
        const leak_check nothing_left(self);
        // Together they are more than a GPU holds.
        for (size_t round = 1; round <= 1000 && !HasFailure(); ++round) {
            const pool_memory mine(round * 67 * KiB);
            both.transfer(operation::tag, mine, mine.size() - KiB, KiB,
                          route::ipc);
        }
    });
}

TEST(ipc_descriptors, stay_bounded_with_eight_peers)
{
    job().ranks(9).run([](rank &self) {
        limit_descriptors(256);
        link all(self);
        const vmm_memory mine(300 * (4 * KiB), self.index() == 0 ? 1 : 300);
        mine.fill(self.index());
        const mapping mapped(all.ucp, mine);
        const size_t before = open_descriptors();
        self.while_waiting = nullptr;
        if (self.index() != 0) {
            self.send(0, mapped.pack());
        }
        for (int peer = 1; self.index() == 0 && peer < 9; ++peer) {
            const remote_region theirs(all.eps[peer], self.receive(peer));
            for (int repeat = 0; repeat < 2; ++repeat) {
                mine.fill(0);
                EXPECT_EQ(all.local.wait(theirs.get(mine.at(), mine.size())),
                          UCS_OK);
                EXPECT_TRUE(mine.holds(peer));
            }
        }
        // Imports share one descriptor, of KFD, so all stay mapped.
        EXPECT_EQ(plugin_counter("ipc_imports"),
                  self.index() == 0 ? 2400U : 0U);
        self.barrier();
        // Beside that, there are the watcher's two, and each peer's ledger and
        // bell. `before` may count a knock that the server had yet to close.
        const size_t after = before + (self.index() == 0 ? 1 + 2 + 2 * 8 : 0);
        EXPECT_TRUE(eventually([&] { return open_descriptors() <= after; }));
        self.while_waiting = [&] { ucp_worker_progress(all.local.get()); };
        self.barrier();
    });
}

} // namespace
} // namespace rocm_dmabuf::test
