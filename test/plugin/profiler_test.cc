// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The hooks beside a profiler, which takes ROCr's tables for its own.

#include "support/job.h"
#include "support/profiler.h"
#include "support/ucp_link.h"

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 4 * MiB;

// With a small BAR, GPU memory that is taken for host memory is a crash.
job pair()
{
    return job().ranks(2).quick_start().prefer({"--bar=small"});
}

void use_memory_of_every_age(rank &self, route expected)
{
    const profiler tool;
    link both(self);
    const auto growing = vmm_memory::reserve(2 * size);
    growing->map(0, size);
    // A transfer also checks the bytes that follow it.
    both.transfer(operation::tag, *growing, 0, size / 2, expected);

    tool.restore_tables();
    // As a library does that is loaded late.
    require(hsa_init(), "start ROCr again");

    growing->remap(0);
    both.transfer(operation::tag, *growing, 0, size / 2, expected);
    growing->map(size, size);
    both.transfer(operation::tag, *growing, size, 8, std::nullopt);
    both.transfer_all(*growing, size, size, expected);
    both.transfer(operation::tag, pool_memory(KiB), 0, 8, std::nullopt);
    both.transfer_all(pool_memory(size), 0, size, expected);
}

TEST(profiler, that_restores_the_tables_hides_no_memory)
{
    pair().over_nic().run(
        [](rank &self) { use_memory_of_every_age(self, route::dmabuf); });
    pair().run([](rank &self) { use_memory_of_every_age(self, route::ipc); });
}

decltype(AmdExtTable::hsa_amd_vmem_unmap_fn) untraced_unmap;
int traced_unmaps;

TEST(profiler, sees_each_call_once_from_its_start_to_its_end)
{
    pair().over_nic().run([](rank &self) {
        const profiler tool;
        untraced_unmap = tool.amd_table().hsa_amd_vmem_unmap_fn;
        link both(self);
        vmm_memory mine(size);
        const auto remap_and_send = [&] {
            mine.remap(0);
            both.transfer(operation::tag, mine, 0, size, route::dmabuf);
        };
        remap_and_send();

        tool.amd_table().hsa_amd_vmem_unmap_fn = [](void *address,
                                                    size_t length) {
            ++traced_unmaps;
            return untraced_unmap(address, length);
        };
        remap_and_send();
        EXPECT_EQ(traced_unmaps, 1);

        tool.restore_tables();
        remap_and_send();
        EXPECT_EQ(traced_unmaps, 1);
    });
}

} // namespace
} // namespace rocm_dmabuf::test
