// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// GPU memory that comes and goes where the allocation hooks do not see it.

#include "support/device_variable.h"
#include "support/job.h"
#include "support/uct_link.h"

#include <dlfcn.h>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 2 * MiB;

void load_send_and_unload(rank &self, route expected)
{
    const device_variable before_ucx(size);
    link both(self);
    both.transfer_all(before_ucx, 0, size, expected);
    for (int round = 0; round < 3; ++round) {
        const char *address = nullptr;
        {
            const device_variable later(size);
            address = later.at();
            EXPECT_EQ(mapping(both.ucp, later).type(), UCS_MEMORY_TYPE_ROCM);
            both.transfer(operation::tag, later, 8, 8, std::nullopt);
            both.transfer_all(later, 0, size, expected);
        }
        EXPECT_EQ(domain().describe(address).status, UCS_ERR_INVALID_ADDR);
    }
}

// With a small BAR, GPU memory that is taken for host memory faults.
TEST(device_variable, is_gpu_memory_from_its_loading_to_its_unloading)
{
    for (const char *hooks : {"table", "reloc"}) {
        job pair = job().ranks(2).quick_start().prefer({"--bar=small"});
        pair.env("UCX_ROCM_DMABUF_HOOKS", hooks);
        job(pair).run(
            [](rank &self) { load_send_and_unload(self, route::ipc); });
        pair.over_nic().run(
            [](rank &self) { load_send_and_unload(self, route::dmabuf); });
    }
}

#define UNHOOKED(name)                                                         \
    reinterpret_cast<decltype(&(name))>(dlsym(RTLD_DEFAULT, #name))

/// Replaces a mapping with calls that the relocation hooks miss.
void remap_unseen(char *address, size_t old_size, size_t new_size)
{
    hsa_amd_vmem_alloc_handle_t handle{};
    require(hsa_amd_vmem_handle_create(gpu_pool(0), new_size,
                                       MEMORY_TYPE_PINNED, 0, &handle),
            "create a handle");
    require(UNHOOKED(hsa_amd_vmem_unmap)(address, old_size), "unmap");
    require(UNHOOKED(hsa_amd_vmem_map)(address, new_size, 0, handle, 0), "map");
    require(hsa_amd_vmem_handle_release(handle), "release a handle");
}

TEST(index_entry, that_rocr_contradicts_is_replaced)
{
    job()
        .over_nic()
        .quick_start()
        .env("UCX_ROCM_DMABUF_HOOKS", "reloc")
        .may_log("cannot register|failed to register address|falls back")
        .timeout(30)
        .run([](rank &) {
            const context ucp;
            const domain md;
            const auto arena = vmm_memory::reserve(4 * size);
            arena->map(0, size);
            EXPECT_EQ(md.describe(arena->at(), size).alloc_length, size);

            // A query runs past the end that the index knows.
            remap_unseen(arena->at(), size, 3 * size);
            const query_answer longer = md.query(arena->at(), 3 * size);
            EXPECT_EQ(longer.alloc_length, 3 * size);
            EXPECT_TRUE(longer.fd.valid());

            // A registration fails, as the buffer has become shorter.
            remap_unseen(arena->at(), 3 * size, size);
            EXPECT_NE(mapping(ucp, arena->at(), 3 * size).status(), UCS_OK);
            EXPECT_EQ(md.describe(arena->at()).alloc_length, size);
            EXPECT_EQ(mapping(ucp, arena->at(), size).type(),
                      UCS_MEMORY_TYPE_ROCM);
        });
}

TEST(free, is_seen_even_if_rocr_took_no_callback)
{
    job().quick_start().run([](rank &) {
        const domain md;
        inject_fault("hsa_amd_register_deallocation_callback");
        char *address = pool_memory(size).release();
        EXPECT_EQ(md.describe(address).status, UCS_OK);
        require(hsa_amd_memory_pool_free(address), "free");
        EXPECT_EQ(md.describe(address).status, UCS_ERR_INVALID_ADDR);
    });
}

} // namespace
} // namespace rocm_dmabuf::test
