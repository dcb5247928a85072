// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// UCX's caches must hear of every allocation and free.

#include "support/job.h"
#include "support/uct_link.h"

#include <dlfcn.h>
#include <ucm/api/ucm.h>
#include <ucs/memory/memtype_cache.h>

#include <set>

namespace rocm_dmabuf::test {
namespace {

struct variant {
    const char *name;
    const char *setting;
    const char *value;
};

void PrintTo(const variant &value, std::ostream *stream)
{
    *stream << value.name;
}

class events : public testing::TestWithParam<variant> {
protected:
    // With a small BAR, GPU memory that is taken for host memory faults.
    static job pair()
    {
        return job()
            .ranks(2)
            .over_nic()
            .prefer({"--bar=small"})
            .zero_copy()
            .env(GetParam().setting, GetParam().value);
    }
};

INSTANTIATE_TEST_SUITE_P(
    with, events,
    testing::Values(variant{"table_hooks", "UCX_ROCM_DMABUF_HOOKS", "table"},
                    variant{"reloc_hooks", "UCX_ROCM_DMABUF_HOOKS", "reloc"},
                    variant{"no_mmap_hooks", "UCX_MEM_MMAP_HOOK_MODE", "none"},
                    variant{"no_events", "UCX_MEM_EVENTS", "no"},
                    variant{"no_memtype_cache", "UCX_MEMTYPE_CACHE", "n"}),
    testing::PrintToStringParamName());

using free_function = hsa_status_t (*)(void *);

// The calls must be made from here for the relocation hooks to see them.
std::vector<free_function> ways_to_free()
{
    return {[](void *address) { return hsa_amd_memory_pool_free(address); },
            [](void *address) { return hsa_memory_free(address); },
            reinterpret_cast<free_function>(
                dlsym(RTLD_DEFAULT, "hsa_amd_memory_pool_free"))};
}

TEST_P(events, new_memory_at_an_old_address_is_what_gets_sent)
{
    pair().run([](rank &self) {
        // The first one exists before UCX does.
        auto mine = std::make_unique<pool_memory>(5 * MiB);
        link both(self);
        both.transfer_all(*mine, 0, 5 * MiB, route::dmabuf);
        for (const free_function release : ways_to_free()) {
            // Other mappings may crowd out an address, but not for long.
            std::set<char *> freed;
            bool reused = false;
            for (bool both_reused = false; !both_reused;) {
                ASSERT_LT(freed.size(), 50U) << "no address comes back";
                freed.insert(mine->at());
                require(release(mine->release()), "free");
                mine = std::make_unique<pool_memory>(5 * MiB);
                both.transfer_all(*mine, 0, 5 * MiB, route::dmabuf);
                reused = reused || freed.count(mine->at()) != 0;
                self.send_value(self.other(), reused);
                both_reused = self.receive_value<bool>(self.other()) && reused;
            }
        }
    });
}

// Unmapping a handle makes no munmap call, so only our event can tell UCX.
TEST_P(events, a_new_handle_at_an_old_address_is_what_gets_sent)
{
    pair().run([](rank &self) {
        vmm_memory mine(2 * MiB);
        link both(self);
        for (int round = 0; round < 3; ++round) {
            both.transfer_all(mine, 0, 2 * MiB, route::dmabuf);
            mine.unmap(0);
            mine.map(0, 2 * MiB);
        }
    });
}

TEST_P(events, every_free_of_pool_memory_is_reported)
{
    pair().ranks(1).run([](rank &) {
        const domain md;
        std::vector<void *> freed;
        const auto note = [](ucm_event_type_t, ucm_event_t *event, void *list) {
            static_cast<std::vector<void *> *>(list)->push_back(
                event->mem_type.address);
        };
        const bool listening = ucm_set_event_handler(UCM_EVENT_MEM_TYPE_FREE, 0,
                                                     note, &freed) == UCS_OK;
        for (const free_function release : ways_to_free()) {
            freed.clear();
            char *address = pool_memory(4 * KiB).release();
            EXPECT_EQ(md.describe(address).alloc_length, 4 * KiB);
            require(release(address), "free");
            EXPECT_EQ(md.describe(address).status, UCS_ERR_INVALID_ADDR);
            EXPECT_EQ(!freed.empty() && freed.back() == address, listening);
        }
        ucm_unset_event_handler(UCM_EVENT_MEM_TYPE_FREE, note, &freed);
    });
}

TEST(existing_memory, is_found_even_if_the_cache_is_older_than_the_plugin)
{
    job().run([](rank &) {
        ucs_memory_info_t unused{};
        ucs_memtype_cache_lookup(&unused, 1, &unused);
        const pool_memory block(4 * MiB);
        const fragment_memory fragment(KiB);
        const vmm_memory mapped(2 * MiB);
        const host_memory pinned(MiB, host_memory::pinned);
        const context ucp;
        EXPECT_EQ(mapping(ucp, block).type(), UCS_MEMORY_TYPE_ROCM);
        EXPECT_EQ(mapping(ucp, fragment).type(), UCS_MEMORY_TYPE_ROCM);
        EXPECT_EQ(mapping(ucp, mapped).type(), UCS_MEMORY_TYPE_ROCM);
        EXPECT_EQ(mapping(ucp, pinned).type(), UCS_MEMORY_TYPE_HOST);
    });
}

TEST(later_memory, is_found_when_allocated_through_dlsym)
{
    job().run([](rank &) {
        const context ucp;
        EXPECT_EQ(mapping(ucp, host_memory(KiB)).type(), UCS_MEMORY_TYPE_HOST);
        const auto allocate = reinterpret_cast<decltype(&hsa_memory_allocate)>(
            dlsym(RTLD_DEFAULT, "hsa_memory_allocate"));
        void *address = nullptr;
        require(allocate({gpu_pool(0).handle}, MiB, &address), "allocate");
        EXPECT_EQ(mapping(ucp, address, MiB).type(), UCS_MEMORY_TYPE_ROCM);
    });
}

// UCX's own ROCm module, where there is one, would report them too.
TEST(later_memory, is_reported_once_and_its_free_once)
{
    job().run([](rank &) {
        const context ucp;
        std::vector<ucm_event_type_t> heard;
        const auto note = [](ucm_event_type_t type, ucm_event_t *, void *list) {
            static_cast<std::vector<ucm_event_type_t> *>(list)->push_back(type);
        };
        const int both = UCM_EVENT_MEM_TYPE_ALLOC | UCM_EVENT_MEM_TYPE_FREE;
        require(ucm_set_event_handler(both, 0, note, &heard), "a handler");
        require(hsa_amd_memory_pool_free(pool_memory(MiB).release()), "free");
        ucm_unset_event_handler(both, note, &heard);
        EXPECT_EQ(heard, (std::vector{UCM_EVENT_MEM_TYPE_ALLOC,
                                      UCM_EVENT_MEM_TYPE_FREE}));
    });
}

TEST(later_memory, survives_a_free_that_fails)
{
    job().run([](rank &) {
        const context ucp;
        const vmm_memory mapped(4 * MiB);
        EXPECT_EQ(mapping(ucp, mapped).type(), UCS_MEMORY_TYPE_ROCM);
        EXPECT_NE(hsa_amd_vmem_unmap(mapped.at(4096), 4096),
                  HSA_STATUS_SUCCESS);
        EXPECT_NE(hsa_amd_memory_pool_free(mapped.at()), HSA_STATUS_SUCCESS);
        EXPECT_EQ(mapping(ucp, mapped).type(), UCS_MEMORY_TYPE_ROCM);
    });
}

} // namespace
} // namespace rocm_dmabuf::test
