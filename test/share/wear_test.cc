// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What a long job meets: peers that come and go, and frees beside other loans.

#include "reliability/faults.h"
#include "share/ipc_pair.h"
#include "support/hardship.h"

#include <sys/syscall.h>

#include <filesystem>
#include <fstream>
#include <list>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 4 * MiB;

strings lines_with(const std::string &file, const std::string &part)
{
    std::ifstream lines(file);
    strings found;
    for (std::string line; std::getline(lines, line);) {
        if (line.find(part) != std::string::npos) {
            found.push_back(line);
        }
    }
    return found;
}

strings ledgers_and_seats()
{
    return lines_with("/proc/self/maps", "memfd:ucx-rocm-dmabuf");
}

/// Descriptors, mappings, the plugin's threads, and peers' bytes.
std::array<uint64_t, 4> resources()
{
    uint64_t threads = 0;
    for (const auto &task :
         std::filesystem::directory_iterator("/proc/self/task")) {
        threads += lines_with(task.path() / "comm", "rocm_ipc").size();
    }
    return {open_descriptors(), ledgers_and_seats().size(), threads,
            plugin_counter("ipc_mapped_bytes")};
}

enum class departure { closes_its_domain, is_killed, is_stopped_and_killed };

void lend_and_leave(rank &self, departure how)
{
    const pool_memory lent(size);
    lent.fill(1);
    {
        ipc_side side(self);
        side.pair_up();
        const auto first = side.offer(lent);
        const auto second = side.offer(lent);
        self.send_value(0, getpid());
        self.receive(0);
        if (how == departure::is_killed) {
            raise(SIGKILL);
        }
    }
    self.barrier();
}

TEST(peer, that_has_left_leaves_nothing_though_its_endpoint_is_kept)
{
    for (const departure how :
         {departure::closes_its_domain, departure::is_killed,
          departure::is_stopped_and_killed}) {
        const bool dies = how != departure::closes_its_domain;
        quick_pair().kills(dies ? 1 : -1).run([&](rank &self) {
            if (self.index() == 1) {
                return lend_and_leave(self, how);
            }
            ipc_side side(self);
            const pool_memory mine(size);
            mine.fill(0);
            side.pair_up();
            const auto before = resources();
            const remote_buffer theirs(side.sharing, self, 1);
            ASSERT_EQ(side.get(mine, theirs), UCS_OK);
            EXPECT_TRUE(mine.holds(1));
            self.receive(1);
            const std::string unused_key = self.receive(1);
            const auto owner = self.receive_value<pid_t>(1);
            if (how == departure::is_stopped_and_killed) {
                const stopped_process standing(owner);
                const unpacked_key unanswered(side.sharing, unused_key);
                kill(owner, SIGKILL);
            } else {
                self.send(1, {});
            }
            eventually([&] { return resources() == before; });
            EXPECT_EQ(resources(), before);
            if (!dies) {
                self.barrier();
            }
        });
    }
}

/// Leaves a child behind that holds this rank's descriptors, and dies.
void die_with_a_child(rank &self, bool runs_fork_handlers)
{
    const auto child = static_cast<pid_t>(
        runs_fork_handlers ? fork() : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    if (child == 0) {
        alarm(100);
        for (;;) {
            pause();
        }
    }
    self.send_value(self.other(), child);
    self.send_value(self.other(), getpid());
    raise(SIGKILL);
}

/// Returns the child.
pid_t await_death(rank &self)
{
    const auto child = self.receive_value<pid_t>(self.other());
    const auto parent = self.receive_value<pid_t>(self.other());
    EXPECT_TRUE(eventually([&] { return kill(parent, 0) != 0; }));
    return child;
}

TEST(owner, that_died_before_its_first_answer_is_dead_whatever_its_child_holds)
{
    for (const bool runs_fork_handlers : {true, false}) {
        quick_pair().kills(1).run([&](rank &self) {
            ipc_side side(self);
            const pool_memory mine(size);
            if (!side.pair_up()) {
                const auto registered = side.offer(mine);
                self.receive(0);
                die_with_a_child(self, runs_fork_handlers);
            }
            char *const address = self.receive_value<char *>(1);
            const std::string packed = self.receive(1);
            self.send(1, {});
            const pid_t child = await_death(self);
            const unpacked_key key(side.sharing, packed);
            EXPECT_EQ(side.ipc.start(operation::get, mine.at(), size, address,
                                     key.get(), nullptr),
                      UCS_ERR_CONNECTION_RESET);
            kill(child, SIGKILL);
        });
    }
}

TEST(free, does_not_wait_for_a_dead_importers_child)
{
    quick_pair().kills(0).run([](rank &self) {
        ipc_side side(self);
        if (side.pair_up()) {
            const remote_buffer borrowed(side.sharing, self, 1);
            die_with_a_child(self, true);
        }
        auto lent = std::make_unique<pool_memory>(size);
        const auto registered = side.offer(*lent);
        const pid_t child = await_death(self);
        lent.reset();
        kill(child, SIGKILL);
    });
}

/// Rank 1 lends two fragments of one block, and rank 0 keeps a pointer to the
/// first. After `frees`, each further free must give its VRAM back at once.
void beside_a_pointer(
    int warnings,
    const std::function<void(std::optional<pool_memory> &pointed_to,
                             std::optional<pool_memory> &neighbour)> &frees)
{
    constexpr int rounds = 10;
    quick_pair()
        .env("UCX_LOG_LEVEL", "diag")
        .logs("has not let go", warnings)
        .run([&](rank &self) {
            ipc_side side(self);
            if (side.pair_up()) {
                std::list<remote_buffer> borrowed;
                remote_buffer &first =
                    borrowed.emplace_back(side.sharing, self, 1);
                void *pointer = nullptr;
                ASSERT_EQ(first.key.pointer_to(first.address, pointer), UCS_OK);
                for (int round = 0; round <= rounds; ++round) {
                    borrowed.emplace_back(side.sharing, self, 1);
                    self.barrier();
                }
                self.barrier();
                return;
            }
            std::optional<pool_memory> pointed_to(64 * KiB);
            std::optional<pool_memory> neighbour(64 * KiB);
            const auto first = side.offer(*pointed_to);
            const auto second = side.offer(*neighbour);
            self.barrier();
            frees(pointed_to, neighbour);
            for (int round = 0; round < rounds; ++round) {
                std::optional<pool_memory> large(size);
                const auto registered = side.offer(*large);
                self.barrier();
                const uint64_t before = vram_in_use();
                large.reset();
                EXPECT_EQ(before - vram_in_use(), size);
            }
            self.barrier();
            // The pointer goes first.
            self.await_exit(0);
        });
}

TEST(pointer, to_a_live_buffer_delays_no_free)
{
    beside_a_pointer(0, [](auto &, auto &neighbour) { neighbour.reset(); });
}

TEST(pointer, to_a_freed_buffer_delays_that_free_alone)
{
    beside_a_pointer(1, [](auto &pointed_to, auto &neighbour) {
        pointed_to.reset();
        neighbour.reset();
    });
}

// The kernel walks all of a file's locks at each call.
TEST(loans, take_one_lock_however_many_they_are)
{
    quick_pair().run([](rank &self) {
        ipc_side side(self);
        constexpr size_t count = 200;
        const vmm_memory mine(count * 64 * KiB, count);
        mine.fill(self.index());
        if (!side.pair_up()) {
            const auto registered = side.offer(mine);
            self.barrier();
            return;
        }
        const remote_buffer theirs(side.sharing, self, 1);
        EXPECT_EQ(side.get(mine, theirs), UCS_OK);
        EXPECT_TRUE(mine.holds(1));
        EXPECT_EQ(plugin_counter("ipc_imports"), count);
        size_t locks = 0;
        for (const std::string &line : ledgers_and_seats()) {
            std::string device;
            std::string inode;
            std::istringstream(line) >> device >> device >> device >> device >>
                inode;
            device.append(":").append(inode).append(" ");
            locks += lines_with("/proc/locks", device).size();
        }
        EXPECT_EQ(locks, 1U);
        self.barrier();
    });
}

TEST(stale_key, fails_ucps_endpoint_so_that_a_new_one_takes_new_keys)
{
    link_options options;
    options.peer_errors = true;
    quick_pair()
        .over_tcp()
        .logs("the remote key is stale", 1)
        .may_log(messages_of_a_lost_peer)
        .run([&](rank &self) {
            link both(self, options);
            vmm_memory mine(size);
            mine.fill(self.index());
            if (self.index() == 1) {
                self.send(0, both.local.address());
                self.send(0, mapping(both.ucp, mine).pack());
                mine.remap(0);
                mine.fill(2);
                const mapping woken(both.ucp, mine);
                self.send(0, woken.pack());
                self.barrier();
                EXPECT_TRUE(mine.holds(0));
                return both.abandon();
            }
            const std::string address = self.receive(1);
            const std::string stale = self.receive(1);
            const std::string fresh = self.receive(1);
            EXPECT_EQ(both.local.wait(
                          remote_region(both.ep(), stale).put(mine.at(), size)),
                      UCS_ERR_CONNECTION_RESET);
            EXPECT_TRUE(eventually([&] {
                ucp_worker_progress(both.local.get());
                return both.local.peer_error() == UCS_ERR_CONNECTION_RESET;
            }));
            both.local.close_by_force(both.ep());
            ucp_ep_h again = both.local.connect(address);
            require(both.local.flush(again), "connect");
            const remote_region theirs(again, fresh);
            EXPECT_EQ(both.local.finish(again, theirs.put(mine.at(), size)),
                      UCS_OK);
            EXPECT_EQ(plugin_counter("ipc_bytes"), size);
            self.barrier();
            both.abandon();
        });
}

} // namespace
} // namespace rocm_dmabuf::test
