// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Where the GPU memory lands that UCX allocates.

#include "support/job.h"
#include "support/ucp_link.h"

namespace rocm_dmabuf::test {
namespace {

job four_gpus()
{
    return job().machine({"--gpus=4"}).view(gpu_view::all).quick_start();
}

TEST(new_memory, lands_on_the_gpu_of_the_memory_used_last)
{
    four_gpus().run([](rank &) {
        const pool_memory first(4 * MiB, 1);
        const vmm_memory second(4 * MiB, 1, 3);
        const context ucp;
        const mapping first_use(ucp, first);
        EXPECT_EQ(gpu_of_new_memory(ucp), 1);
        const mapping second_use(ucp, second);
        EXPECT_EQ(gpu_of_new_memory(ucp), 3);
    });
}

TEST(new_memory, lands_beside_memory_that_ucx_has_not_been_given)
{
    four_gpus().run([](rank &) {
        const context ucp;
        const pool_memory only(4 * MiB, 2);
        EXPECT_EQ(gpu_of_new_memory(ucp), 2);
    });
}

TEST(alloc_prio, takes_either_name_of_the_domain)
{
    for (const char *list : {"md:rocm_cpy,mmap", "md:rocm_dmabuf,mmap",
                             "md:sysv,md:rocm_dmabuf,md:rocm_cpy,heap"}) {
        job().quick_start().env("UCX_ALLOC_PRIO", list).run([](rank &) {
            const context ucp;
            EXPECT_EQ(gpu_of_new_memory(ucp), 0);
            EXPECT_EQ(plugin_counter("exports"), 0U);
        });
    }
    job()
        .quick_start()
        .env("UCX_ALLOC_PRIO", "md:sysv,mmap")
        .may_log("alloc")
        .run([](rank &) {
            EXPECT_EQ(gpu_of_new_memory(context()), std::nullopt);
        });
}

} // namespace
} // namespace rocm_dmabuf::test
