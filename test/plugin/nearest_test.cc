// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Which NICs carry a GPU's transfers, on a node with several.

#include "support/job.h"
#include "support/nic_load.h"
#include "support/other_ucx.h"
#include "support/ucp_link.h"

#include <set>

namespace rocm_dmabuf::test {
namespace {

using nic_set = std::set<size_t>;

constexpr size_t length = 4 * MiB;

/// Those that carry more than the messages of a protocol, at either end.
nic_set nics_carrying(link &both, operation which, const memory &mine,
                      std::optional<route> expected = route::dmabuf)
{
    both.self.barrier();
    const std::vector<uint64_t> before = bytes_by_nic();
    both.transfer(which, mine, 0, length, expected);
    const std::vector<uint64_t> after = bytes_by_nic();
    both.self.barrier();
    nic_set busy;
    for (size_t nic = 0; nic < after.size(); ++nic) {
        if (after[nic] - before[nic] > length / 16) {
            busy.insert(nic);
        }
    }
    return busy;
}

void expect_all_on(link &both, const memory &mine, const nic_set &expected,
                   std::optional<route> path = route::dmabuf)
{
    for (const operation which : all_operations) {
        EXPECT_EQ(nics_carrying(both, which, mine, path), expected)
            << testing::PrintToString(which);
    }
}

/// For GPUs 2 and 6.
void expect_rail_of_either(link &both, const memory &mine)
{
    for (const operation which : all_operations) {
        const nic_set busy = nics_carrying(both, which, mine);
        EXPECT_TRUE(busy == nic_set{2} || busy == nic_set{6})
            << testing::PrintToString(which) << " took "
            << testing::PrintToString(busy);
    }
}

job node(const strings &more = {})
{
    return job()
        .ranks(2)
        .view(gpu_view::all)
        .over_nic()
        .quick_start()
        .machine({"--gpus=8", "--nics=8", "--numa-nodes=2"})
        .machine(more);
}

void see_only(int gpu)
{
    setenv("ROCR_VISIBLE_DEVICES", std::to_string(gpu).c_str(), 1);
}

void needs_rated_memory_types()
{
    if (ucx_minor() < 20) {
        skip_job("before 1.20, UCP does not say which memory it rates");
    }
}

struct variant {
    const char *name;
    const char *speed;
    std::vector<std::pair<const char *, const char *>> settings;
};

void PrintTo(const variant &value, std::ostream *stream)
{
    *stream << value.name;
}

class nearest : public testing::TestWithParam<variant> {
protected:
    static job pair()
    {
        job made = node({GetParam().speed});
        for (const auto &[name, value] : GetParam().settings) {
            made.env(name, value);
        }
        return made;
    }
};

// Open MPI tells UCP how many ranks share the node, and so its NICs.
INSTANTIATE_TEST_SUITE_P(with, nearest,
                         testing::Values(variant{"100g", "--nic-speed=100", {}},
                                         variant{"400g", "--nic-speed=400", {}},
                                         variant{"800g", "--nic-speed=800", {}},
                                         variant{"two_rma_rails",
                                                 "--nic-speed=400",
                                                 {{"UCX_MAX_RMA_RAILS", "2"}}},
                                         variant{"eight_ranks_a_node",
                                                 "--nic-speed=100",
                                                 {{"UCX_NUM_PPN", "8"}}}),
                         testing::PrintToStringParamName());

TEST_P(nearest, nic_carries_each_gpu_of_one_process)
{
    pair().run([](rank &self) {
        link both(self);
        for (const uint8_t gpu : {7, 2, 4}) {
            expect_all_on(both, pool_memory(length, gpu), {gpu});
        }
    });
}

TEST_P(nearest, nics_share_the_load_of_eight_pairs)
{
    constexpr int pairs = 8;
    std::vector<std::vector<rank>> channels;
    while (channels.size() < pairs) {
        channels.push_back(rank::connect_all(2));
    }
    pair().ranks(2 * pairs).timeout(300).run([&](rank &self) {
        see_only(self.index() / 2);
        link both(channels[self.index() / 2][self.index() % 2]);
        self.while_waiting = both.self.while_waiting;
        const pool_memory mine(length);
        for (const operation which : all_operations) {
            const std::vector<uint64_t> before = bytes_by_nic();
            self.barrier();
            both.transfer(which, mine, 0, length, std::nullopt);
            self.barrier();
            for (const double share : shares_since(before)) {
                EXPECT_NEAR(share, 12.5, 2.5) << testing::PrintToString(which);
            }
            self.barrier();
        }
        EXPECT_EQ(plugin_counter("staged_bytes"), 0U);
    });
}

// Each end counts, so one busy NIC also shows that no rails were crossed.
TEST_P(nearest, rail_of_one_end_joins_two_gpus)
{
    pair().run([](rank &self) {
        see_only(self.index() == 0 ? 2 : 6);
        link both(self);
        expect_rail_of_either(both, pool_memory(length));
    });
}

// UCP keeps what it has assumed about a peer's GPU from its own of that number.
TEST_P(nearest, rail_of_one_end_joins_gpus_that_both_processes_use)
{
    pair().run([](rank &self) {
        link both(self);
        const pool_memory second(length, 2);
        const pool_memory sixth(length, 6);
        for (int round = 0; round < 2; ++round) {
            expect_rail_of_either(both, self.index() == round ? second : sixth);
        }
    });
}

// UCP's cache forgets a buffer's GPU, so a host that reads a message cannot
// know it. The sender has to write.
TEST_P(nearest, nic_of_the_gpu_serves_a_peers_host_memory)
{
    for (const int gpu_rank : {0, 1}) {
        job peers = pair();
        if (gpu_rank == 0) {
            peers.env("UCX_RNDV_SCHEME", "put_zcopy");
        }
        peers.run([&](rank &self) {
            needs_rated_memory_types();
            link both(self);
            if (self.index() == gpu_rank) {
                expect_all_on(both, pool_memory(length, 5), {5}, std::nullopt);
            } else {
                expect_all_on(both, host_memory(length), {5}, std::nullopt);
            }
            EXPECT_EQ(plugin_counter("staged_bytes"), 0U);
        });
    }
}

TEST(nearest_nic, serves_the_settings_of_nixl)
{
    node()
        .env("UCX_RNDV_THRESH", "inf")
        .env("UCX_MAX_RMA_RAILS", "2")
        .run([](rank &self) {
            see_only(3);
            link_options options;
            options.peer_errors = true;
            link both(self, options);
            const pool_memory mine(length);
            EXPECT_EQ(nics_carrying(both, operation::put, mine), nic_set{3});
            if (!options.stages_gets()) {
                EXPECT_EQ(nics_carrying(both, operation::get, mine),
                          nic_set{3});
            }
        });
}

// GPUs 2 and 3 have no NIC on their switches.
TEST(nearest_nic, is_shared_among_equals)
{
    node({"--gpus=4", "--nics=2", "--numa-nodes=1"}).run([](rank &self) {
        link both(self);
        for (const int gpu : {2, 3}) {
            const pool_memory mine(length, gpu);
            EXPECT_EQ(nics_carrying(both, operation::tag, mine),
                      (nic_set{0, 1}));
            // Before 1.19, UCP takes the first lanes that are good enough.
            EXPECT_EQ(nics_carrying(both, operation::put, mine),
                      nic_set{gpu == 2 || ucx_minor() < 19 ? 0U : 1U});
        }
    });
}

TEST(nearest_nic, is_one_of_those_that_the_user_names)
{
    node().env("UCX_NET_DEVICES", "sim1:1,sim4:1").run([](rank &self) {
        link both(self);
        expect_all_on(both, pool_memory(length, 7), {4});
        expect_all_on(both, pool_memory(length, 0), {1});
    });
}

void use_far_nics_beside_a_context_with_all(rank &self)
{
    setenv("UCX_NET_DEVICES", "sim2:1,sim5:1", 1);
    link both(self);
    unsetenv("UCX_NET_DEVICES");
    const context with_all;
    const pool_memory mine(length);
    const mapping mapped(with_all, mine);
    expect_all_on(both, mine, {2});
}

TEST(nearest_nic, is_one_of_the_contexts_own)
{
    node().run(use_far_nics_beside_a_context_with_all);
    // Before 1.20, a far NIC's rating is below that of staging.
    for (const std::string &prefix : other_ucx_prefixes()) {
        node()
            .preload_plugin()
            .env("LD_LIBRARY_PATH", prefix + "/lib")
            .may_log("UCP API version is incompatible")
            .run(use_far_nics_beside_a_context_with_all);
    }
}

TEST(nearest_nic, is_a_farther_one_if_its_port_is_down)
{
    node({"--gpus=4", "--nics=4", "--nic-link=up,up,up,down"})
        .run([](rank &self) {
            link both(self);
            expect_all_on(both, pool_memory(length, 3), {2});
        });
}

TEST(nearest_nic, is_a_farther_one_if_it_has_no_path)
{
    node({"--gpus=4", "--nics=4", "--nic-dmabuf=yes,yes,yes,no"})
        .may_log("staging GPU memory through the host")
        .run([](rank &self) {
            link both(self);
            expect_all_on(both, pool_memory(length, 3), {2});
        });
}

TEST(nearest_nic, is_a_farther_one_if_the_peer_lacks_its_rail)
{
    node().run([](rank &self) {
        needs_rated_memory_types();
        if (self.index() == 1) {
            setenv("UCX_NET_DEVICES", "sim0:1", 1);
        }
        link both(self);
        expect_all_on(both, pool_memory(length, self.index() == 0 ? 7 : 0),
                      {0});
    });
}

TEST(nearest_nic, is_left_to_ucp_on_request)
{
    node({"--numa-nodes=1"})
        .env("UCX_ROCM_DMABUF_NEAREST_NIC", "n")
        .run([](rank &self) {
            link both(self);
            EXPECT_EQ(
                nics_carrying(both, operation::put, pool_memory(length, 7)),
                nic_set{0});
        });
}

TEST(nearest_nic, changes_nothing_for_host_memory)
{
    for (const char *enabled : {"y", "n"}) {
        node()
            .env("UCX_ROCM_DMABUF_ENABLE", enabled)
            .env("UCX_TLS", enabled[0] == 'y' ? "rc,rocm_copy" : "rc")
            .run([](rank &self) {
                see_only(7);
                link both(self);
                const host_memory mine(length);
                EXPECT_EQ(nics_carrying(both, operation::tag, mine, {}),
                          (nic_set{0, 1}));
                EXPECT_EQ(nics_carrying(both, operation::put, mine, {}),
                          nic_set{0});
            });
    }
}

TEST(nearest_nic, takes_nothing_from_rocm_ipc)
{
    job ranks = node({"--nic-speed=400"}).env("UCX_TLS", "rc,rocm");
    // Two paths through each NIC would take all of those versions' 16 lanes.
    if (ucx_minor() < 18) {
        ranks.env("UCX_IB_NUM_PATHS", "1");
    }
    ranks.run([](rank &self) {
        setenv("HIP_VISIBLE_DEVICES", "0", 1);
        link both(self);
        const pool_memory mine(length, self.index() == 0 ? 2 : 6);
        both.transfer(operation::tag, mine, 0, length, route::ipc);
    });
}

// UCP then makes its lanes by the distance of the transport's GPU.
TEST(nearest_nic, carries_host_memory_if_it_is_ucps_measure_of_distance)
{
    node()
        .env("UCX_SELECT_DISTANCE_MD", "rocm_cpy")
        .env("UCX_TOPO_PRIO", "sysfs")
        .run([](rank &self) {
            see_only(6);
            link both(self);
            EXPECT_EQ(
                nics_carrying(both, operation::put, host_memory(length), {}),
                nic_set{6});
            expect_all_on(both, pool_memory(length), {6});
        });
}

} // namespace
} // namespace rocm_dmabuf::test
