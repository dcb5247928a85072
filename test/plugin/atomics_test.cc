// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/job.h"
#include "support/ucp_link.h"

#include <algorithm>
#include <array>
#include <list>
#include <numeric>
#include <thread>

namespace rocm_dmabuf::test {
namespace {

link_options with_atomics()
{
    link_options options;
    options.more_features = UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64;
    options.threads = true;
    return options;
}

/// Whether the ranks are on two nodes, and the size of the BAR.
class atomics : public testing::TestWithParam<std::tuple<bool, std::string>> {
protected:
    static job ranks(int count)
    {
        const auto &[over_nic, bar] = GetParam();
        job made = job().ranks(count).quick_start();
        if (bar != "large") {
            made.machine({"--bar=" + bar});
        }
        return over_nic ? made.over_nic() : made;
    }
};

INSTANTIATE_TEST_SUITE_P(on, atomics,
                         testing::Combine(testing::Bool(),
                                          testing::Values("large", "small",
                                                          "guard")),
                         [](const auto &info) {
                             return (std::get<bool>(info.param) ? "two_nodes_"
                                                                : "one_node_") +
                                    std::get<std::string>(info.param) + "_bar";
                         });

struct step {
    ucp_atomic_op_t which;
    bool fetches;
    bool matches = false; ///< for a compare-and-swap
};

constexpr step every_step[] = {
    {UCP_ATOMIC_OP_ADD, false},       {UCP_ATOMIC_OP_ADD, true},
    {UCP_ATOMIC_OP_AND, false},       {UCP_ATOMIC_OP_AND, true},
    {UCP_ATOMIC_OP_OR, false},        {UCP_ATOMIC_OP_OR, true},
    {UCP_ATOMIC_OP_XOR, false},       {UCP_ATOMIC_OP_XOR, true},
    {UCP_ATOMIC_OP_SWAP, true},       {UCP_ATOMIC_OP_CSWAP, true, false},
    {UCP_ATOMIC_OP_CSWAP, true, true}};

/// Rank 0 works on a word of rank 1's memory.
void take_every_step(link &both, const memory &mine, size_t width)
{
    constexpr size_t offset = 4096 + 8;
    const uint64_t mask = UINT64_MAX >> (64 - 8 * width);
    const uint64_t old = 0xfedcba98f6543210 & mask;
    const uint64_t swapped_in = 0x1122334455667788 & mask;
    const mapping mapped(both.ucp, mine);
    both.self.send(both.self.other(), mapped.pack());
    const remote_region theirs(both.ep(), both.self.receive(both.self.other()));
    mine.fill(1);
    for (const auto &[which, fetches, matches] : every_step) {
        SCOPED_TRACE(std::to_string(width) + " bytes, operation " +
                     std::to_string(which));
        const uint64_t operand = matches ? old : 0x0f0f0f0f1f0f0f0f & mask;
        mine.store(offset, width, old);
        both.self.barrier();
        if (both.self.index() == 0) {
            uint64_t reply = swapped_in;
            EXPECT_EQ(
                both.local.finish(both.ep(),
                                  theirs.atomic(which, operand, width, offset,
                                                fetches ? &reply : nullptr)),
                UCS_OK);
            EXPECT_EQ(reply, fetches ? old : swapped_in);
        }
        both.self.barrier();
        if (both.self.index() == 1) {
            EXPECT_EQ(mine.load(offset, width),
                      atomic_result(which, width, old, operand, swapped_in));
        }
    }
    EXPECT_TRUE(mine.holds(0, offset, 1));
    EXPECT_TRUE(mine.holds(offset + width, 64, 1, offset + width));
}

TEST_P(atomics, give_the_right_value_for_every_operation)
{
    ranks(2).run([](rank &self) {
        link both(self, with_atomics());
        for (const size_t width : {4, 8}) {
            take_every_step(both, pool_memory(2 * MiB), width);
            take_every_step(both, vmm_memory(2 * MiB), width);
            take_every_step(both, host_memory(64 * KiB), width);
        }
        if (std::get<bool>(GetParam()) &&
            default_nic_transport().does_atomics()) {
            EXPECT_EQ(machine_counter("nic.mlx5.atomics"),
                      6 * std::size(every_step));
            EXPECT_EQ(plugin_counter("gpu_atomics"), 0U);
        } else if (!on_hardware() || !std::get<bool>(GetParam())) {
            // A real NIC may do them itself too.
            EXPECT_EQ(plugin_counter("gpu_atomics"),
                      self.index() * 4 * std::size(every_step));
        }
    });
}

/// A machine on which some GPU memory has no key of the ConnectX.
class staged_atomics : public testing::TestWithParam<nic_transport> {
protected:
    static job ranks(const char *machine)
    {
        return job()
            .ranks(2)
            .quick_start()
            .machine({machine})
            .over_nic(GetParam())
            .may_log("staging")
            .timeout(30);
    }

    static void expect_applied(const rank &self, size_t by_nic,
                               size_t by_plugin)
    {
        EXPECT_EQ(machine_counter("nic.mlx5.atomics"),
                  by_nic * std::size(every_step));
        EXPECT_EQ(plugin_counter("gpu_atomics"),
                  self.index() * by_plugin * std::size(every_step));
    }
};

INSTANTIATE_TEST_SUITE_P(on, staged_atomics,
                         testing::Values(nic_transports[3], nic_transports[4]),
                         testing::PrintToStringParamName());

TEST_P(staged_atomics, go_as_messages_while_those_on_host_memory_do_not)
{
    ranks("--machine=debian-13").run([](rank &self) {
        link both(self, with_atomics());
        take_every_step(both, pool_memory(2 * MiB), 4);
        take_every_step(both, vmm_memory(2 * MiB), 8);
        take_every_step(both, host_memory(64 * KiB), 8);
        expect_applied(self, 1, 2);
    });
}

TEST_P(staged_atomics, leave_to_the_nic_what_it_has_a_key_to)
{
    if (ucx_minor() < 22) {
        GTEST_SKIP() << "this UCX cannot stage one range";
    }
    ranks("--machine=ubuntu-22.04").run([](rank &self) {
        link both(self, with_atomics());
        take_every_step(both, vmm_memory(2 * MiB), 8);
        take_every_step(both, pool_memory(2 * MiB), 8);
        expect_applied(self, 1, 1);
    });
}

constexpr size_t initiators = 3;
constexpr size_t additions = 100;

/// Each initiator talks to a worker and a thread of its own.
void serve_counter(rank &self, const context &ucp, const memory &counter)
{
    counter.store(0, 8, 0);
    const mapping mapped(ucp, counter);
    std::vector<std::vector<uint64_t>> fetched(initiators);
    std::list<worker> workers;
    std::vector<std::thread> threads;
    for (int peer = 1; peer < self.size(); ++peer) {
        const worker &serving = workers.emplace_back(ucp);
        self.send(peer, serving.address());
        self.send(peer, mapped.pack());
        threads.emplace_back([peer, &self, &serving, &fetched] {
            while (!self.has_message(peer)) {
                ucp_worker_progress(serving.get());
                std::this_thread::yield();
            }
            const auto values =
                self.receive_value<std::array<uint64_t, additions>>(peer);
            fetched[peer - 1].assign(values.begin(), values.end());
        });
    }
    std::vector<uint64_t> all;
    for (size_t i = 0; i < initiators; ++i) {
        threads[i].join();
        all.insert(all.end(), fetched[i].begin(), fetched[i].end());
    }
    std::sort(all.begin(), all.end());
    std::vector<uint64_t> each_once(initiators * additions);
    std::iota(each_once.begin(), each_once.end(), 0);
    EXPECT_EQ(all, each_once);
    EXPECT_EQ(counter.load(0, 8), each_once.size());
    self.barrier();
}

void add_to_counter(rank &self, const context &ucp)
{
    worker own(ucp);
    ucp_ep_h ep = own.connect(self.receive(0));
    {
        const remote_region counter(ep, self.receive(0));
        std::array<uint64_t, additions> fetched{};
        const uint64_t one = 1;
        for (uint64_t &each : fetched) {
            EXPECT_EQ(
                own.wait(counter.atomic(UCP_ATOMIC_OP_ADD, one, 8, 0, &each)),
                UCS_OK);
        }
        own.flush(ep);
        self.send_value(0, fetched);
    }
    self.barrier();
}

TEST_P(atomics, lose_nothing_with_initiators_at_threads_of_their_own)
{
    ranks(1 + initiators).run([](rank &self) {
        const context ucp(with_atomics());
        if (self.index() == 0) {
            serve_counter(self, ucp, pool_memory(2 * MiB));
            serve_counter(self, ucp, vmm_memory(2 * MiB));
        } else {
            add_to_counter(self, ucp);
            add_to_counter(self, ucp);
        }
    });
}

TEST(atomic, that_cannot_be_done_never_gives_a_value)
{
    const std::pair<const char *, void (*)(vmm_memory &)> spoilers[] = {
        {"may write", [](vmm_memory &word) { word.make_read_only(0); }},
        {"have been freed", [](vmm_memory &word) { word.unmap(0); }}};
    for (const auto &[cause, spoil] : spoilers) {
        job()
            .ranks(2)
            .quick_start()
            .prefer({"--nics=0"})
            .aborts(1)
            .logs(std::string("atomic operation failed.*") + cause, 1)
            .run([spoil = spoil](rank &self) {
                link both(self, with_atomics());
                vmm_memory word(2 * MiB);
                const mapping mapped(both.ucp, word);
                if (self.index() == 1) {
                    spoil(word);
                    self.send(0, mapped.pack());
                    self.receive(0);
                }
                const remote_region theirs(both.ep(), self.receive(1));
                uint64_t reply = 0;
                both.local.wait(
                    theirs.atomic(UCP_ATOMIC_OP_ADD, 1, 8, 0, &reply));
                give_up("it was answered");
            });
    }
}

} // namespace
} // namespace rocm_dmabuf::test
