// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// After a passing trouble, transfers work and take the fast path.

#include "share/ipc_pair.h"
#include "support/hardship.h"
#include "support/job.h"

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 4 * MiB;

// The endpoint, the key and the get each meet the silence.
TEST(stopped_peer, is_waited_for_while_the_worker_serves_others)
{
    job().ranks(3).quick_start().run([](rank &self) {
        const context ucp;
        worker own(ucp);
        const vmm_memory mine(size, 2);
        mine.fill(self.index());
        const mapping mapped(ucp, mine);
        self.while_waiting = [&] { ucp_worker_progress(own.get()); };
        if (self.index() != 0) {
            self.send_value(0, getpid());
            self.send(0, own.address());
            self.send(0, mapped.pack());
            self.barrier();
            return;
        }
        const auto process = self.receive_value<pid_t>(1);
        const std::string address = self.receive(1);
        const std::string key = self.receive(1);
        self.receive(2);
        ucp_ep_h other = own.connect(self.receive(2));
        const remote_region of_other(other, self.receive(2));
        const pool_memory second(size);

        auto standing = std::make_unique<stopped_process>(process);
        ucp_ep_h ep = own.connect(address);
        const remote_region theirs(ep, key);
        const route_meter meter;
        void *first = theirs.get(mine.at(), size / 4);
        void *rest = theirs.get(mine.at(size / 4), size / 4 * 3, size / 4);
        EXPECT_EQ(own.finish(other, of_other.get(second.at(), size)), UCS_OK);
        EXPECT_TRUE(second.holds(2));
        EXPECT_EQ(ucp_request_check_status(first), UCS_INPROGRESS);

        standing.reset();
        EXPECT_EQ(own.wait(first), UCS_OK);
        EXPECT_EQ(own.finish(ep, rest), UCS_OK);
        EXPECT_TRUE(mine.holds(1));
        EXPECT_TRUE(meter.shows(route::ipc, 2 * size));
        EXPECT_EQ(meter.ipc_bytes(), 2 * size);
        self.barrier();
    });
}

TEST(stopped_peer, that_is_then_killed_gives_an_error)
{
    quick_pair().kills(1).run([](rank &self) {
        ipc_side side(self);
        const pool_memory mine(size);
        if (!side.pair_up()) {
            const auto registered = side.offer(mine);
            self.send_value(0, getpid());
            pause();
        }
        char *address = self.receive_value<char *>(1);
        const std::string packed = self.receive(1);
        const auto process = self.receive_value<pid_t>(1);
        const stopped_process standing(process);
        const unpacked_key key(side.sharing, packed);
        const auto get = [&] {
            return side.ipc.start(operation::get, mine.at(), size, address,
                                  key.get(), nullptr);
        };
        EXPECT_EQ(get(), UCS_ERR_NO_RESOURCE);
        kill(process, SIGKILL);
        ucs_status_t status = UCS_OK;
        EXPECT_TRUE(eventually([&] {
            status = get();
            return status != UCS_ERR_NO_RESOURCE;
        }));
        EXPECT_EQ(status, UCS_ERR_CONNECTION_RESET);
    });
}

TEST(shortage, of_descriptors_at_either_end_slows_nothing)
{
    quick_pair().run([](rank &self) {
        ipc_side side(self);
        const pool_memory mine(size);
        mine.fill(self.index());
        self.barrier();
        std::optional<no_descriptors> shortage(std::in_place);
        if (self.index() == 1) {
            side.publish(0);
            const auto registered = side.offer(mine);
            self.barrier();
            return;
        }
        const std::string address = self.receive(1);
        ASSERT_TRUE(side.ipc.reaches(address));
        side.ipc.connect(address);
        const remote_buffer theirs(side.sharing, self, 1);
        shortage.reset();
        EXPECT_EQ(side.get(mine, theirs), UCS_OK);
        EXPECT_TRUE(mine.holds(1));
        self.barrier();
    });
}

// The limit leaves no room for the spare descriptors either.
TEST(shortage, that_nothing_covers_is_not_remembered)
{
    quick_pair().run([](rank &self) {
        ipc_side side(self);
        const pool_memory mine(size);
        mine.fill(self.index());
        if (self.index() == 1) {
            side.publish(0);
            const auto registered = side.offer(mine);
            self.barrier();
            return;
        }
        const std::string address = self.receive(1);
        limit_descriptors(3);
        EXPECT_TRUE(side.ipc.reaches(address));
        limit_descriptors(1024);
        ASSERT_TRUE(side.ipc.reaches(address));
        side.ipc.connect(address);
        EXPECT_EQ(side.get(mine, remote_buffer(side.sharing, self, 1)), UCS_OK);
        EXPECT_TRUE(mine.holds(1));
        self.barrier();
    });
}

TEST(shortage, of_threads_neither_slows_a_key_nor_keeps_freed_memory)
{
    quick_pair().run([](rank &self) {
        ipc_side side(self);
        auto mine = std::make_unique<pool_memory>(size);
        mine->fill(self.index());
        if (!side.pair_up()) {
            const auto registered = side.offer(*mine);
            self.barrier();
            mine.reset();
            self.barrier();
            return;
        }
        std::optional<no_threads> shortage(std::in_place);
        const remote_buffer theirs(side.sharing, self, 1);
        shortage.reset();
        EXPECT_EQ(side.get(*mine, theirs), UCS_OK);
        EXPECT_TRUE(mine->holds(1));
        self.barrier();
        self.barrier();
        EXPECT_EQ(plugin_counter("ipc_mapped_bytes"), 0U);
    });
}

} // namespace
} // namespace rocm_dmabuf::test
