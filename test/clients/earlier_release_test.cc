// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// MPI jobs in which rank 1 has the plugin of the last release.

#include "clients/mpi_launch.h"

namespace rocm_dmabuf::test {
namespace {

const char *const with_windows =
    "exchange.*:on/windows.*/hipMalloc:on/window_counters.*/hipMalloc";

void run_mixed(job ranks_of_mpi, route expected, const std::string &filter)
{
    const char *earlier = std::getenv("ROCM_DMABUF_TEST_EARLIER_PLUGIN");
    if (earlier == nullptr) {
        GTEST_SKIP() << "ROCM_DMABUF_TEST_EARLIER_PLUGIN is not set";
    }
    mpi_build mixed = open_mpi();
    mixed.wrapper = {
        "sh", "-c",
        R"([ $OMPI_COMM_WORLD_RANK = 0 ] || UCX_PLUGIN_PATH=${0%/*}; exec "$@")",
        earlier};
    run_mpi(mixed, ranks_of_mpi.prefer({"--bar=small"}), expected, 2, filter);
}

job across_a_nic()
{
    // A window's atomics need a fence, and the strong one fails on rc_verbs.
    return on_route({}, route::dmabuf).env("UCX_FENCE_MODE", "weak");
}

TEST(earlier_release, is_reached_through_host_memory_inside_a_node)
{
    run_mixed(job().logs("rocm_ipc is not used.*another version", 2),
              route::staging, with_windows + std::string(":several_handles.*"));
}

TEST(earlier_release, is_reached_with_no_copy_across_a_nic)
{
    run_mixed(across_a_nic(), route::dmabuf, with_windows);
}

TEST(earlier_release, has_a_range_of_several_handles_staged)
{
    run_mixed(across_a_nic(), route::staging, "several_handles.*");
}

} // namespace
} // namespace rocm_dmabuf::test
