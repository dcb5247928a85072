// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// A message of host memory costs no more with the plugin than with UCX's own
// ROCm module, on the same UCX.

#include "unseen/outcome.h"

#include <gtest/gtest.h>

namespace rocm_dmabuf::test::unseen {
namespace {

scenario counting_job(int gpus, bool across_nic, bool beside_own_module)
{
    scenario job(std::string(gpus == 0 ? "without_gpus" : "with_gpus") +
                     (across_nic ? "_across_a_nic" : "_to_itself") +
                     (beside_own_module ? "_replacing_own_module" : ""),
                 {gpus}, ucx_build::debian, peer_kind::plugin);
    // The longer of the two messages is a rendezvous, with few bytes to copy.
    job.words({"count"}).env("UCX_RNDV_THRESH=1024");
    if (across_nic) {
        // The rest waits for the NIC, for no fixed number of instructions.
        job.words({"posting_only"}).env("UCX_TLS=rc,rocm");
    } else {
        job.env("UCX_TLS=sm,self,rocm");
    }
    for (rank_setup &each : job.ranks) {
        each.own_module = beside_own_module;
    }
    return job;
}

std::vector<scenario> counting_jobs()
{
    std::vector<scenario> jobs;
    for (const int gpus : {0, 2}) {
        for (const bool across_nic : {false, true}) {
            for (const bool beside_own_module : {false, true}) {
                jobs.push_back(
                    counting_job(gpus, across_nic, beside_own_module));
            }
        }
    }
    return jobs;
}

class host_message : public testing::TestWithParam<scenario> {};

INSTANTIATE_TEST_SUITE_P(on, host_message, testing::ValuesIn(counting_jobs()),
                         testing::PrintToStringParamName());

TEST_P(host_message, takes_no_more_instructions_than_with_ucxs_own_module)
{
    if (const auto obstacle = GetParam().obstacle()) {
        GTEST_SKIP() << *obstacle;
    }
    scenario rival = GetParam().without_plugin();
    for (rank_setup &each : rival.ranks) {
        each.own_module = true;
    }
    const outcome own = run(rival);
    const outcome plugin = run(GetParam());
    ASSERT_TRUE(own.succeeded) << own.transcript;
    ASSERT_TRUE(plugin.succeeded) << plugin.transcript;
    if (GetParam().node.gpus != 0) {
        EXPECT_TRUE(own.ranks[0].has_domain("rocm_cpy")) << own.transcript;
        EXPECT_TRUE(plugin.ranks[0].has_domain("rocm_dmabuf"))
            << plugin.transcript;
    }
    // With no GPU, UCX's own module has no domain. Ours must stay for peers
    // that have one, which moves UCP's indices, and a key may be a hidden one.
    const uint64_t for_a_rendezvous = GetParam().node.gpus == 0 ? 128 : 0;
    for (const auto &[count, allowance] :
         {std::pair("instructions_for_8", uint64_t{0}),
          std::pair("instructions_for_2048", for_a_rendezvous)}) {
        EXPECT_GT(plugin.ranks[0].number(count), 0U) << count;
        EXPECT_LE(plugin.ranks[0].number(count),
                  own.ranks[0].number(count) + allowance)
            << count;
    }
}

} // namespace
} // namespace rocm_dmabuf::test::unseen
