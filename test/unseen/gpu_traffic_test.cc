// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The machines of the host jobs carry GPU memory, by the path that each has.

#include "unseen/outcome.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

namespace rocm_dmabuf::test::unseen {
namespace {

/// Of each step of exchange.cc, at both ends together.
constexpr uint64_t payload = 2 * (uint64_t{2} << 20);
/// Tag, put and get, by each rank.
constexpr size_t step_count = 6;

using nic_set = std::set<size_t>;

struct gpu_job {
    scenario job;
    size_t gpu; ///< of both ranks
};

void PrintTo(const gpu_job &value, std::ostream *stream)
{
    *stream << value.job.name;
}

gpu_job gpu_job_on(unsigned seed, ucx_build ucx, bool rocr_first)
{
    const machine node = random_machine(seed);
    const size_t gpu = seed % node.gpus;
    scenario job("seed_" + std::to_string(seed) +
                     (rocr_first ? "_rocr_first" : "_ucx_first"),
                 node, ucx, peer_kind::plugin);
    job.env("UCX_TLS=ib,rocm_copy")
        .env("EXCHANGE_GPU=" + std::to_string(gpu))
        .words({"gpu", "rma"});
    if (rocr_first) {
        job.words({"rocr_first"});
    }
    return {job, gpu};
}

std::vector<gpu_job> gpu_jobs()
{
    std::vector<gpu_job> jobs;
    for (const unsigned seed : seeds()) {
        if (random_machine(seed).gpus != 0) {
            jobs.push_back(gpu_job_on(seed, ucx_build::built_for, false));
            jobs.push_back(gpu_job_on(seed, ucx_build::built_for, true));
            jobs.push_back(gpu_job_on(seed, ucx_build::oldest, seed % 2 == 0));
        }
    }
    return jobs;
}

/// Those with a path, on which UCP has made a lane for large transfers.
nic_set usable_nics(const machine &node, const rank_outcome &rank)
{
    nic_set usable;
    for (const lane &each : rank.lanes) {
        if (node.nics[each.nic].has_path() &&
            each.roles.find("rma_bw") != std::string::npos) {
            usable.insert(each.nic);
        }
    }
    return usable;
}

/// UCP makes no lane on a NIC that it rates below a quarter of the best.
bool has_fast_nic_with_path(const machine &node)
{
    int best = 0;
    int best_with_path = 0;
    for (const nic &each : node.nics) {
        best = std::max(best, each.speed);
        best_with_path =
            std::max(best_with_path, each.has_path() ? each.speed : 0);
    }
    return 4 * best_with_path > best;
}

void expect_path(const gpu_job &tried, const nic_set &usable,
                 const std::vector<nic_bytes> &bytes)
{
    uint64_t direct = 0;
    uint64_t staged = 0;
    nic_set carrying;
    for (size_t nic = 0; nic < bytes.size(); ++nic) {
        EXPECT_TRUE(tried.job.node.nics[nic].has_path() ||
                    bytes[nic].of_gpus() == 0)
            << "NIC " << nic << " has no path";
        direct += bytes[nic].of_gpus();
        staged += bytes[nic].host;
        if (bytes[nic].of_gpus() != 0) {
            carrying.insert(nic);
        }
    }
    if (usable.empty()) {
        EXPECT_EQ(direct, 0U);
        EXPECT_GE(staged, payload);
        return;
    }
    EXPECT_EQ(direct, payload);
    EXPECT_LT(staged, payload / 64);
    // A GPU shares its switch with the NIC of its number.
    if (usable.count(tried.gpu) != 0) {
        EXPECT_EQ(carrying, nic_set{tried.gpu});
    }
}

class gpu_traffic : public testing::TestWithParam<gpu_job> {};

INSTANTIATE_TEST_SUITE_P(on, gpu_traffic, testing::ValuesIn(gpu_jobs()),
                         testing::PrintToStringParamName());

TEST_P(gpu_traffic, has_the_right_bytes_and_path)
{
    const scenario &job = GetParam().job;
    if (const auto obstacle = job.obstacle()) {
        GTEST_SKIP() << *obstacle;
    }
    const outcome result = run(job);
    ASSERT_TRUE(result.succeeded) << result.transcript;
    EXPECT_EQ(result.steps.size(), step_count);
    const nic_set usable = usable_nics(job.node, result.ranks[0]);
    EXPECT_FALSE(usable.empty() && has_fast_nic_with_path(job.node))
        << "no NIC that has a path has a lane";
    for (const auto &[step, bytes] : result.steps) {
        SCOPED_TRACE(step);
        expect_path(GetParam(), usable, bytes);
    }
    if (HasFailure()) {
        std::cout << result.transcript;
    }
}

} // namespace
} // namespace rocm_dmabuf::test::unseen
