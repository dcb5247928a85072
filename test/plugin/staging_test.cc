// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// UCP takes a staging copy to have worked, whatever its status.

#include "support/job.h"
#include "support/ucp_link.h"

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 4 * MiB;

job staging_pair()
{
    return job()
        .ranks(2)
        .over_nic()
        .quick_start()
        .machine({"--machine=neither", "--bar=small"})
        .may_log("staging GPU memory through the host");
}

TEST(staging, repeats_a_copy_that_fails_at_either_end)
{
    staging_pair().run([](rank &self) {
        link both(self);
        const vmm_memory mine(size, 2);
        inject_fault("copy:rate=0.1:seed=" + std::to_string(self.index() + 1));
        for (int round = 0; round < 8; ++round) {
            both.transfer(operation::tag, mine, 0, size, route::staging);
            both.transfer_all(mine, 1, 100 * KiB, route::staging);
        }
        EXPECT_GT(plugin_counter("copies_repeated"), 0U);
    });
}

// Debian builds UCX and ROCr with their assertions.
TEST(staging, gives_debians_libraries_nothing_to_complain_of)
{
    staging_pair()
        .on_ucx_with_module()
        .logs("non-host signal", 0)
        .run([](rank &self) {
            link both(self);
            const pool_memory mine(size);
            // A small copy blocks, and a large message has a key.
            both.transfer_all(mine, 1, 8, std::nullopt);
            both.transfer(operation::tag, mine, 0, size, route::staging);
        });
}

/// A message goes well. Then `spoil` runs at one rank, and another is sent.
void expect_end_at(int spoiled, const std::string &cause,
                   const std::function<void(vmm_memory &)> &spoil)
{
    staging_pair()
        .aborts(spoiled)
        .logs("(cannot stage GPU memory|a copy failed).*: .*" + cause, 1)
        .run([&](rank &self) {
            link both(self);
            vmm_memory mine(size, 2);
            both.transfer(operation::tag, mine, 0, size, route::staging);
            if (self.index() == spoiled) {
                spoil(mine);
            }
            self.barrier();
            both.local.wait(self.index() == 0
                                ? both.local.send(both.ep(), mine.at(), size)
                                : both.local.receive(mine.at(), size));
            // Only a sender may finish, and it is then ended with the job.
            if (self.index() == 1 || spoiled == 0) {
                give_up("the message was reported as delivered");
            }
            pause();
        });
}

TEST(staging, ends_the_process_rather_than_deliver_wrong_bytes)
{
    for (const int spoiled : {0, 1}) {
        expect_end_at(spoiled, "(failed copy|failed to copy)",
                      [](vmm_memory &) { inject_fault("copy"); });
        expect_end_at(spoiled, "(past the end|neither host nor GPU)",
                      [](vmm_memory &mine) { mine.unmap(size / 2); });
    }
    expect_end_at(1, "no GPU of this process may write",
                  [](vmm_memory &mine) { mine.make_read_only(size / 2); });
}

// ROCr 6 has host pages there, which the target's copy would find readable.
TEST(staging, never_answers_a_get_from_memory_that_was_unmapped)
{
    staging_pair()
        .aborts(1)
        .logs("neither host nor GPU memory", 1)
        .run([](rank &self) {
            link both(self);
            vmm_memory mine(size);
            const mapping old(both.ucp, mine);
            if (self.index() == 1) {
                mine.unmap(0);
                self.send(0, old.pack());
                self.receive(0);
            }
            const remote_region theirs(both.ep(), self.receive(1));
            both.local.wait(theirs.get(mine.at(), 4 * KiB));
            give_up("the get was answered");
        });
}

TEST(bad_range, is_refused_where_ucp_can_report_it)
{
    staging_pair()
        .ranks(1)
        .may_log("run past the end|start where no GPU memory is mapped|"
                 "ibv_reg_mr|failed to register address")
        .run([](rank &) {
            const context ucp;
            vmm_memory arena(3 * size, 3);
            arena.unmap(size);
            EXPECT_EQ(mapping(ucp, arena).status(), UCS_ERR_OUT_OF_RANGE);
            EXPECT_NE(mapping(ucp, arena.at(size), size).status(), UCS_OK);
            EXPECT_EQ(mapping(ucp, arena.at(2 * size), size).status(), UCS_OK);
        });
}

// Here UCP does look at the status, though before 1.19 it can only abort.
TEST(bad_range, fails_a_get_between_the_buffers_of_one_worker)
{
    (ucx_minor() < 19 ? job().aborts(0) : job())
        .quick_start()
        .logs("no GPU of this process may write", 1)
        .may_log("flush.*Address not valid")
        .run([](rank &) {
            const context ucp;
            worker alone(ucp);
            ucp_ep_h ep = alone.connect(alone.address());
            const pool_memory from(size);
            const vmm_memory to(size);
            to.make_read_only(0);
            const mapping mapped(ucp, from);
            const remote_region own(ep, mapped.pack());
            EXPECT_EQ(alone.finish(ep, own.get(to.at(), size)),
                      UCS_ERR_INVALID_ADDR);
        });
}

} // namespace
} // namespace rocm_dmabuf::test
