// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The one thread that lets go of what peers have freed.

#include "share/ipc_pair.h"
#include "share/watcher.h"

#include <filesystem>
#include <fstream>
#include <list>

namespace rocm_dmabuf::test {
namespace {

/// For each thread of that name, how often it has gone to sleep.
std::vector<uint64_t> sleeps_of_watchers()
{
    std::vector<uint64_t> sleeps;
    for (const auto &task :
         std::filesystem::directory_iterator("/proc/self/task")) {
        std::ifstream status(task.path() / "status");
        std::string word;
        if (status >> word >> word && word == "rocm_ipc_watch") {
            while (status >> word && word != "voluntary_ctxt_switches:") {
            }
            status >> sleeps.emplace_back();
        }
    }
    return sleeps;
}

/// An exporter, and this process's mapping of one buffer of it.
class lender {
public:
    lender(share::import_cache &cache, share::watcher &watching)
        : watching_(watching)
    {
        book_.begin_life();
        const auto buffer = std::make_shared<claimed_buffer>();
        buffer->claim = files_->claims->claim(identity_);
        cache.insert(files_->book, identity_, {buffer, &buffer->memory},
                     nullptr);
        mapped_ = buffer;
        watching.add(files_);
    }
    lender(const lender &) = delete;
    ~lender()
    {
        watching_.remove(*files_);
        book_.end_life();
    }

    bool is_mapped() const { return !mapped_.expired(); }

    void free()
    {
        book_.revoke(identity_);
        book_.announce({identity_});
    }

private:
    struct claimed_buffer {
        std::shared_ptr<const void> claim;
        rocm::peer_buffer memory{rocm::allocation{}};
    };

    share::watcher &watching_;
    share::ledger book_;
    const share::watcher::files_ptr files_ =
        std::make_shared<share::exporter_files>(book_.fd(),
                                                unique_fd(dup(book_.bell_fd())),
                                                share::claim_board().admit());
    const share::lease identity_ = book_.open_lease();
    std::weak_ptr<claimed_buffer> mapped_;
};

bool falls_asleep()
{
    return eventually([] {
        const std::vector<uint64_t> before = sleeps_of_watchers();
        std::this_thread::sleep_for(std::chrono::milliseconds(600));
        return before.size() == 1 && sleeps_of_watchers() == before;
    });
}

TEST(watcher, hears_each_of_many_peers_and_ends_with_the_last)
{
    share::import_cache cache;
    share::watcher watching(cache);
    std::list<lender> peers;
    // ThreadSanitizer follows at most 64 locks that one thread holds.
    while (peers.size() < (sanitized ? 32 : 63)) {
        peers.emplace_back(cache, watching);
    }
    EXPECT_TRUE(falls_asleep());
    for (lender &each : peers) {
        ASSERT_TRUE(each.is_mapped());
        each.free();
        ASSERT_TRUE(eventually([&] { return !each.is_mapped(); }));
    }
    peers.clear();
    EXPECT_TRUE(eventually([] { return sleeps_of_watchers().empty(); }));
}

TEST(watcher, is_one_sleeping_thread_for_all_ranks)
{
    quick_pair().ranks(4).run([](rank &self) {
        ipc_side side(self);
        const pool_memory mine(4 * MiB);
        mine.fill(self.index());
        if (self.index() != 0) {
            side.publish(0);
            const auto registered = side.offer(mine);
            self.barrier();
            return;
        }
        std::list<transport> interfaces;
        std::list<remote_buffer> borrowed;
        for (int peer = 1; peer < 4; ++peer) {
            transport &ipc = interfaces.emplace_back(side.sharing, "rocm_ipc");
            ipc.connect(self.receive(peer));
            const remote_buffer &theirs =
                borrowed.emplace_back(side.sharing, self, peer);
            EXPECT_EQ(ipc.run(operation::get, mine.at(), mine.size(),
                              theirs.address, theirs.key.get()),
                      UCS_OK);
            EXPECT_TRUE(mine.holds(peer));
        }
        EXPECT_EQ(plugin_counter("ipc_mapped_bytes"), 3 * mine.size());
        EXPECT_TRUE(falls_asleep());
        self.barrier();
    });
}

// As a data loader's workers outlive a rank that is killed.
TEST(watcher, hears_of_a_death_though_a_forked_child_lives_on)
{
    quick_pair().kills(1).run([](rank &self) {
        ipc_side side(self);
        const pool_memory mine(4 * MiB);
        if (!side.pair_up()) {
            const auto registered = side.offer(mine);
            self.receive(0);
            const pid_t child = fork();
            if (child == 0) {
                alarm(100);
                pause();
            }
            self.send_value(0, child);
            raise(SIGKILL);
        }
        const remote_buffer theirs(side.sharing, self, 1);
        ASSERT_EQ(side.get(mine, theirs), UCS_OK);
        self.send(1, {});
        const auto child = self.receive_value<pid_t>(1);
        EXPECT_TRUE(
            eventually([] { return plugin_counter("ipc_mapped_bytes") == 0; }));
        EXPECT_EQ(kill(child, SIGKILL), 0);
    });
}

} // namespace
} // namespace rocm_dmabuf::test
