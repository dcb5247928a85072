// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/leak_check.h"

#include "support/job.h"
#include "support/memory.h"
#include "support/probes.h"

namespace rocm_dmabuf::test {
namespace {

// ROCr creates its queues, which take VRAM, at the first copy of each sort.
void start_every_engine()
{
    for (int from = 0; from < gpu_count(); ++from) {
        const pool_memory source(4 * MiB, from);
        source.fill(0, 1, 0);
        EXPECT_TRUE(source.holds(0, 1, 0));
        require(hsa_memory_copy(source.at(), source.at(2 * MiB), 2 * MiB),
                "copy");
    }
}

// ROCr keeps freed blocks for reuse until an allocation fails.
void release_cached_vram()
{
    for (int gpu = 0; gpu < gpu_count(); ++gpu) {
        size_t size = 0;
        hsa_amd_memory_pool_get_info(gpu_pool(gpu),
                                     HSA_AMD_MEMORY_POOL_INFO_SIZE, &size);
        void *all = nullptr;
        if (hsa_amd_memory_pool_allocate(gpu_pool(gpu), size, 0, &all) ==
            HSA_STATUS_SUCCESS) {
            hsa_amd_memory_pool_free(all);
        }
    }
}

} // namespace

leak_check::leak_check(rank &self) : self_(self)
{
    start_every_engine();
    release_cached_vram();
    self_.barrier();
    descriptors_ = open_descriptors();
    vram_ = vram_in_use();
    self_.barrier();
}

leak_check::~leak_check()
{
    release_cached_vram();
    self_.barrier();
    EXPECT_EQ(vram_in_use(), vram_);
    // The server may still be closing its last connection.
    eventually([&] { return open_descriptors() == descriptors_; });
    EXPECT_EQ(open_descriptors(), descriptors_);
    if (!on_hardware()) {
        EXPECT_EQ(machine_counter("nic.registrations.live"), 0U);
    }
    self_.barrier();
}

} // namespace rocm_dmabuf::test
