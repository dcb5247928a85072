// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Unmodified Open MPI and MPICH, however they were built. The checks are in
// mpi/exchange.cc.

#include "clients/mpi_launch.h"
#include "clients/programs.h"

namespace rocm_dmabuf::test {
namespace {

void run_exchange(const mpi_build &build, job ranks_of_mpi, route expected,
                  int ranks)
{
    // With a small BAR, an MPI that reads a buffer by itself crashes.
    ranks_of_mpi.prefer({"--bar=small"}).logs("every rank passed 4 tests", 1);
    run_mpi(build, ranks_of_mpi, expected, ranks, "exchange.*");
}

class mpi : public testing::TestWithParam<std::tuple<route, int>> {
protected:
    static void run(const mpi_build &build, const job &ranks_of_mpi = {})
    {
        const auto [expected, ranks] = GetParam();
        run_exchange(build, on_route(ranks_of_mpi, expected), expected, ranks);
    }
};

INSTANTIATE_TEST_SUITE_P(
    over, mpi,
    testing::Combine(testing::Values(route::dmabuf, route::ipc),
                     testing::Values(2, 4)),
    [](const auto &info) {
        return testing::PrintToString(std::get<route>(info.param)) + "_" +
               std::to_string(std::get<int>(info.param)) + "_ranks";
    });

TEST_P(mpi, open_mpi)
{
    run(open_mpi());
}

TEST_P(mpi, open_mpi_with_a_range_of_several_handles)
{
    const auto [expected, ranks] = GetParam();
    run_mpi(open_mpi(), on_route({}, expected), expected, ranks,
            "several_handles.*");
}

TEST_P(mpi, open_mpi_with_only_the_core_patches)
{
    run(open_mpi(), job().env("UCX_ROCM_DMABUF_PATCHES", "core"));
}

// The launcher and the shells around it get the plugin too.
TEST_P(mpi, open_mpi_on_its_own_ucx_with_the_plugin_preloaded)
{
    mpi_build own_ucx = open_mpi();
    own_ucx.program = test_program("openmpi_own_ucx_exchange");
    run(own_ucx, job().preload_plugin());
    if (!IsSkipped() && access(OPENMPI_PREFIX "/lib/libuct.so.0", F_OK) == 0) {
        job()
            .preload_plugin()
            .logs("libuct.so.0 => " OPENMPI_PREFIX "/", 1)
            .output_of({"ldd", own_ucx.program});
    }
}

// UCX has only UD there, so all RDMA is rocm_rc's. That machine's amdgpu counts
// a dma-buf twice, so the plugin takes peermem.
TEST(mpi_on_pollara, open_mpi_sends_large_messages_through_rocm_rc)
{
    run_exchange(open_mpi(),
                 job()
                     .over_nic(rocm_rc)
                     .machine({"--machine=mi355x-pollara"})
                     .env("UCX_TLS", "^sm,tcp,rocm_ipc")
                     // As inside a batch script.
                     .env("SLURM_PROCID", "0")
                     .env("UCX_ROCM_DMABUF_SUMMARY", "y")
                     .logs("summary of .* rank 0: NICs: sim0 by peermem", 1)
                     .logs("summary of .* rank 1: NICs: sim0 by peermem", 1)
                     .logs("summary of .*: no failure seen", 2),
                 route::peermem, 2);
}

TEST_P(mpi, mpich)
{
    run(mpich());
}

} // namespace
} // namespace rocm_dmabuf::test
