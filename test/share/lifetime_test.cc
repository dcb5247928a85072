// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What rocm_ipc keeps alive, and what it does once something is gone.

#include "share/ipc_pair.h"
#include "share/protocol.h"
#include "support/job.h"
#include "support/leak_check.h"
#include "support/sanitizer.h"

#include <sys/wait.h>

#include <csignal>
#include <list>

namespace rocm_dmabuf::test {
namespace {
uint64_t mapped_bytes()
{
    return plugin_counter("ipc_mapped_bytes");
}

TEST(registration, exports_nothing_and_pins_nothing)
{
    job().run([](rank &self) {
        const context ucp;
        const worker serving(ucp);
        const leak_check nothing_left(self);
        const pool_memory cache(GiB);
        const auto driver_exports = [] {
            return on_hardware() ? 0 : machine_counter("gpu.exports");
        };
        const uint64_t exports = driver_exports();
        EXPECT_FALSE(mapping(ucp, cache).pack().empty());
        EXPECT_EQ(plugin_counter("exports"), 0U);
        EXPECT_EQ(driver_exports(), exports);
    });
}

enum class ending { fragment_freed, block_freed, unmapped, deregistered };

// The same address comes back, holding what the importer must never see.
void end_loan(ending how, std::unique_ptr<memory> &lent,
              std::unique_ptr<registration> &registered)
{
    const size_t size = lent->size();
    if (how == ending::unmapped) {
        auto &reservation = static_cast<vmm_memory &>(*lent);
        reservation.unmap(0);
        reservation.map(0, size);
    } else if (how == ending::deregistered) {
        registered.reset();
    } else {
        lent.reset();
        lent = std::make_unique<pool_memory>(size);
    }
    lent->fill(666);
}

void lend_and_take_back(ipc_side &side, ending how, size_t size)
{
    std::unique_ptr<memory> lent;
    if (how == ending::unmapped) {
        lent = std::make_unique<vmm_memory>(size);
    } else {
        lent = std::make_unique<pool_memory>(size);
    }
    lent->fill(1);
    auto registered = side.offer(*lent);
    side.self.barrier();
    end_loan(how, lent, registered);
    side.self.barrier();
    side.self.barrier();
    EXPECT_TRUE(lent->holds(666));
}

void use_too_late(ipc_side &side, size_t size, bool used_before)
{
    const pool_memory mine(size);
    char *address = side.self.receive_value<char *>(1);
    const std::string packed = side.self.receive(1);
    std::optional<unpacked_key> key;
    if (used_before) {
        key.emplace(side.sharing, packed);
        EXPECT_EQ(
            side.ipc.run(operation::get, mine.at(), size, address, key->get()),
            UCS_OK);
        EXPECT_TRUE(mine.holds(1));
    }
    mine.fill(2);
    side.self.barrier();
    side.self.barrier();
    if (!used_before) {
        key.emplace(side.sharing, packed);
    }
    for (const operation which : {operation::get, operation::put}) {
        EXPECT_EQ(side.ipc.run(which, mine.at(), size, address, key->get()),
                  UCS_ERR_CONNECTION_RESET);
        EXPECT_EQ(side.ipc.flush(), UCS_ERR_CONNECTION_RESET);
        side.ipc.progress();
        EXPECT_EQ(std::exchange(side.ipc.failures, {}),
                  std::vector{UCS_ERR_CONNECTION_RESET});
        side.reconnect();
    }
    EXPECT_TRUE(mine.holds(2));
    side.self.barrier();
}

TEST(stale_key, fails_its_endpoint_and_never_gives_bytes)
{
    job().ranks(2).logs("stale|not registered", 16).run([](rank &self) {
        ipc_side side(self);
        const bool importing = side.pair_up();
        const pool_memory keeps_the_block(4 * KiB);
        for (const ending how : {ending::fragment_freed, ending::block_freed,
                                 ending::unmapped, ending::deregistered}) {
            const size_t size =
                how == ending::fragment_freed ? 8 * KiB : 4 * MiB;
            for (const bool used_before : {false, true}) {
                importing ? use_too_late(side, size, used_before)
                          : lend_and_take_back(side, how, size);
            }
        }
    });
}

TEST(free_under_a_get, fails_the_get_but_keeps_the_mapping_until_it_ends)
{
    job()
        .ranks(2)
        .logs("the remote key is stale", 1)
        .logs("has not let go", 1)
        .run([](rank &self) {
            ipc_side side(self);
            auto mine = std::make_unique<pool_memory>(4 * MiB);
            if (!side.pair_up()) {
                const auto registered = side.offer(*mine);
                self.barrier();
                mine.reset();
                self.barrier();
                self.barrier();
                return;
            }
            const remote_buffer theirs(side.sharing, self, 1);
            hold_engines(true);
            completion done;
            ASSERT_EQ(side.ipc.start(operation::get, mine->at(), 4 * MiB,
                                     theirs.address, theirs.key.get(), &done),
                      UCS_INPROGRESS);
            self.barrier();
            self.barrier();
            EXPECT_EQ(mapped_bytes(), 4 * MiB);
            hold_engines(false);
            EXPECT_EQ(side.ipc.wait(done), UCS_ERR_CONNECTION_RESET);
            EXPECT_TRUE(eventually([] { return mapped_bytes() == 0; }));
            self.barrier();
        });
}

TEST(importer, lets_go_without_a_progress_call)
{
    job().ranks(2).kills(1).logs("the peer has exited", 0).run([](rank &self) {
        ipc_side side(self);
        if (!side.pair_up()) {
            auto freed = std::make_unique<pool_memory>(4 * MiB);
            const vmm_memory kept(8 * MiB);
            const auto first = side.offer(*freed);
            const auto second = side.offer(kept);
            self.barrier();
            freed.reset();
            self.receive(0);
            raise(SIGKILL);
        }
        const remote_buffer freed(side.sharing, self, 1);
        const remote_buffer kept(side.sharing, self, 1);
        EXPECT_EQ(mapped_bytes(), 12 * MiB);
        self.barrier();
        EXPECT_TRUE(eventually([] { return mapped_bytes() == 8 * MiB; }));
        self.send(1, {});
        EXPECT_TRUE(eventually(
            [] { return mapped_bytes() == 0 && vram_in_use() < 4 * MiB; }));

        const pool_memory mine(MiB);
        EXPECT_EQ(side.get(mine, kept), UCS_ERR_CONNECTION_RESET);
        EXPECT_EQ(side.get(mine, kept), UCS_ERR_CONNECTION_RESET);
        while (side.ipc.failures.empty()) {
            side.ipc.progress();
        }
        EXPECT_EQ(side.ipc.failures, std::vector{UCS_ERR_CONNECTION_RESET});
    });
}

/// Rank 1 lends eight buffers of 4 MiB, each holding its own number.
void with_eight_buffers(
    job settings,
    const std::function<void(ipc_side &, std::list<remote_buffer> &)> &use)
{
    settings.ranks(2).run([&](rank &self) {
        ipc_side side(self);
        std::list<pool_memory> lent;
        std::list<remote_buffer> borrowed;
        std::vector<std::unique_ptr<registration>> registered;
        const bool importing = side.pair_up();
        for (uint64_t number = 0; number < 8; ++number) {
            if (importing) {
                borrowed.emplace_back(side.sharing, self, 1);
            } else {
                lent.emplace_back(4 * MiB).fill(number);
                registered.push_back(side.offer(lent.back()));
            }
        }
        if (importing) {
            use(side, borrowed);
        }
        self.barrier();
    });
}

TEST(import_cache, keeps_within_its_limits)
{
    const std::tuple<const char *, const char *, uint64_t> limits[] = {
        {"UCX_ROCM_IPC_CACHE_MAX_SIZE", "9m", 8 * MiB},
        {"UCX_ROCM_IPC_CACHE_MAX_REGIONS", "3", 12 * MiB},
        {"UCX_ROCM_IPC_CACHE_IPC_HANDLES", "n", 0},
        {"UCX_ROCM_IPC_CACHE_IPC_HANDLES", "y", 32 * MiB}};
    for (const auto &[name, value, kept] : limits) {
        with_eight_buffers(job().env(name, value),
                           [kept = kept](auto &side, auto &borrowed) {
                               const pool_memory mine(4 * MiB);
                               uint64_t number = 0;
                               for (const remote_buffer &theirs : borrowed) {
                                   EXPECT_EQ(side.get(mine, theirs), UCS_OK);
                                   EXPECT_TRUE(mine.holds(number++));
                                   EXPECT_EQ(mapped_bytes(), kept);
                               }
                               side.ipc.disconnect();
                               EXPECT_EQ(mapped_bytes(), 0U);
                           });
    }
}

TEST(import_cache, never_drops_a_mapping_under_a_copy)
{
    with_eight_buffers(
        job().env("UCX_ROCM_IPC_CACHE_MAX_REGIONS", "1"),
        [](auto &side, auto &borrowed) {
            const pool_memory mine(8 * KiB);
            hold_engines(true);
            size_t number = 0;
            for (const remote_buffer &theirs : borrowed) {
                side.ipc.start(operation::get, mine.at(KiB * number++), KiB,
                               theirs.address, theirs.key.get(), nullptr);
            }
            EXPECT_EQ(mapped_bytes(), 32 * MiB);
            hold_engines(false);
            EXPECT_EQ(side.ipc.flush(), UCS_OK);
            EXPECT_EQ(mapped_bytes(), 4 * MiB);
            while (number-- > 0) {
                EXPECT_TRUE(mine.holds(KiB * number, KiB, number));
            }
        });
}

TEST(remote_key, is_bounds_checked_without_overflow)
{
    with_eight_buffers(
        job()
            .logs("lie outside the remote key", 4)
            .logs("there is no remote key", 1)
            .logs("it is malformed", 1),
        [](ipc_side &side, auto &borrowed) {
            const pool_memory mine(8 * MiB);
            const remote_buffer &theirs = borrowed.front();
            const auto status_of = [&](uintptr_t address, size_t length,
                                       uct_rkey_t key) {
                const ucs_status_t status =
                    side.ipc.run(operation::put, mine.at(), length,
                                 reinterpret_cast<void *>(address), key);
                EXPECT_EQ(side.ipc.flush(), status);
                return status;
            };
            const auto base = reinterpret_cast<uintptr_t>(theirs.address);
            const uct_rkey_t key = theirs.key.get();
            EXPECT_EQ(status_of(base + 4 * MiB - 1, 1, key), UCS_OK);
            EXPECT_EQ(status_of(base + 4 * MiB, 0, key), UCS_OK);
            EXPECT_EQ(status_of(base - 1, 2, key), UCS_ERR_OUT_OF_RANGE);
            EXPECT_EQ(status_of(base + 1, 4 * MiB, key), UCS_ERR_OUT_OF_RANGE);
            EXPECT_EQ(status_of(base + 8, SIZE_MAX - 3, key),
                      UCS_ERR_OUT_OF_RANGE);
            EXPECT_EQ(status_of(UINTPTR_MAX - 3, 8, key), UCS_ERR_OUT_OF_RANGE);
            EXPECT_EQ(status_of(base, 8, UCT_INVALID_RKEY),
                      UCS_ERR_INVALID_PARAM);

            std::string changed = theirs.packed;
            changed.replace(offsetof(share::remote_key, length), 8, 8, '\xff');
            EXPECT_EQ(unpacked_key(side.sharing, changed).status(),
                      UCS_ERR_INVALID_PARAM);
            changed[0] = share::protocol_version + 1;
            EXPECT_EQ(unpacked_key(side.sharing, changed).status(),
                      UCS_ERR_UNREACHABLE);
        });
}

int status_of_child(const std::function<void()> &body)
{
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        // Whatever the parent's other threads held would look leaked.
        turn_leak_sanitizer_off();
        body();
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status;
}

void fork_in_the_middle(rank &self, route expected)
{
    link both(self);
    const pool_memory mine(4 * MiB);
    const mapping mapped(both.ucp, mine);
    both.transfer_all(mine, 0, 4 * MiB, expected);
    EXPECT_EQ(status_of_child([] { std::exit(0); }), 0);
    // UCX's own descriptors are not all close-on-exec.
    EXPECT_EQ(status_of_child([] {
                  execlp("sh", "sh", "-c",
                         "! ls -l /proc/$$/fd/ | grep -F -e dmabuf -e \"$(awk "
                         "'/ucx-rocm-dmabuf/ { print \"[\" $7 \"]\" } END { "
                         "print \"[none]\" }' /proc/net/unix)\"",
                         nullptr);
                  _exit(127);
              }),
              0);
    both.transfer_all(mine, 0, 4 * MiB, expected);
}

TEST(fork, leaves_the_parent_working_and_exec_inherits_nothing)
{
    job().ranks(2).run(
        [](rank &self) { fork_in_the_middle(self, route::ipc); });
}

TEST(fork, leaves_nic_registrations_working)
{
    job().ranks(2).over_nic().run(
        [](rank &self) { fork_in_the_middle(self, route::dmabuf); });
}

TEST(fork, lets_the_child_clean_up_what_it_inherited)
{
    job().ranks(2).run([](rank &self) {
        auto side = std::make_unique<ipc_side>(self);
        const pool_memory mine(4 * MiB);
        mine.fill(self.index());
        std::unique_ptr<registration> registered;
        std::optional<remote_buffer> theirs;
        if (side->pair_up()) {
            theirs.emplace(side->sharing, self, 1);
        } else {
            registered = side->offer(mine);
        }
        self.barrier();
        EXPECT_EQ(status_of_child([&] {
                      registered.reset();
                      side.reset();
                      _exit(0);
                  }),
                  0);
        self.barrier();
        if (theirs) {
            EXPECT_EQ(side->get(mine, *theirs), UCS_OK);
            EXPECT_TRUE(mine.holds(1));
        }
        self.barrier();
    });
}

TEST(exit, is_clean_in_any_order_or_with_no_clean_up)
{
    const char *const left_at_exit = "async handler table is not empty";
    enum order { free_first, clean_up_first, shut_down_first, neither };
    for (const order which :
         {free_first, clean_up_first, shut_down_first, neither}) {
        job()
            .ranks(2)
            .may_log(which == neither ? left_at_exit : "^$")
            .run([&](rank &self) {
                auto mine = std::make_unique<pool_memory>(4 * MiB);
                auto both = std::make_unique<link>(self);
                auto mapped = std::make_unique<mapping>(both->ucp, *mine);
                both->transfer_all(*mine, 0, 4 * MiB, route::ipc);
                self.barrier();
                if (which == neither) {
                    turn_leak_sanitizer_off();
                    std::exit(testing::Test::HasFailure() ? 1 : 0);
                }
                if (which != clean_up_first) {
                    mine.reset();
                }
                if (which == shut_down_first) {
                    EXPECT_EQ(hsa_shut_down(), HSA_STATUS_SUCCESS);
                }
                mapped.reset();
                both.reset();
            });
    }
}

} // namespace
} // namespace rocm_dmabuf::test
