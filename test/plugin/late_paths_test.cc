// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Paths that rest on peermem, when UCX starts before ROCr and cannot try it.

#include "support/job.h"
#include "support/ucp_link.h"

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 4 * MiB;

// No file tells whether this driver asks amdgpu's client.
job on_broadcom(const strings &more)
{
    return job()
        .ranks(2)
        .over_nic()
        .quick_start()
        .machine({"--driver=dkms", "--amdgpu=6.16.13", "--nic-driver=bnxt_en"})
        .machine(more);
}

std::function<void(rank &)> ucx_first(route expected)
{
    return [expected](rank &self) {
        link both(self);
        both.transfer_all(host_memory(size), 0, size, route::host);
        both.transfer_all(pool_memory(size), 0, size, expected);
    };
}

TEST(untried_peermem, is_used_if_it_works)
{
    for (const char *sign : {"--peermem-sysfs=mm", "--peermem-sysfs=none"}) {
        for (const char *dmabuf : {"--nic-dmabuf=no", "--nic-dmabuf=yes"}) {
            on_broadcom({"--peermem=yes", sign, dmabuf})
                .run(ucx_first(route::peermem));
        }
    }
}

TEST(untried_peermem, is_left_for_staging_if_it_does_not)
{
    job pair = on_broadcom({"--nics=2", "--nic-dmabuf=no", "--peermem=no,yes"})
                   .env("UCX_NET_DEVICES", "sim0:1")
                   .logs("sim0: staging GPU memory.*trial registration", 2);
    if (ucx_minor() >= 22) {
        pair.run(ucx_first(route::staging));
        return;
    }
    pair.logs("To stage it, use UCX 1.22 or later", 2)
        .may_log("failed to register address")
        .run([](rank &) {
            const context ucp;
            EXPECT_NE(mapping(ucp, pool_memory(size)).status(), UCS_OK);
        });
}

TEST(untried_peermem, costs_no_other_nic_its_path)
{
    on_broadcom({"--nics=2", "--nic-driver=bnxt_en,mlx5_core",
                 "--nic-dmabuf=no,yes", "--peermem=no,yes"})
        .logs("sim0: staging GPU memory.*trial registration", 2)
        .run(ucx_first(route::dmabuf));
}

TEST(untried_peermem, is_reported_if_it_was_passed_over)
{
    on_broadcom({"--nics=2", "--nic-driver=bnxt_en,mlx5_core",
                 "--nic-dmabuf=no,yes", "--peermem=yes"})
        .logs("sim0: staging GPU memory.*call HIP before MPI_Init", 2)
        .run(ucx_first(route::dmabuf));
}

} // namespace
} // namespace rocm_dmabuf::test
