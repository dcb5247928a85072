// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What importing a peer's buffer, and letting go of it, does to both processes.

#include "share/ipc_pair.h"
#include "support/job.h"
#include "support/rocr_release.h"

#include <list>

namespace rocm_dmabuf::test {
namespace {

TEST(import, that_is_refused_for_a_later_buffer_leaves_the_key_to_another_lane)
{
    for (const char *fault : {"export:skip=2", "import:skip=2"}) {
        job()
            .ranks(2)
            .logs("WARN .*leaves a buffer to a slower transport.*cannot", 1)
            .may_log("leaves a buffer")
            .run([&](rank &self) {
                link both(self);
                const vmm_memory mine(8 * MiB, 4, self.index() % gpu_count());
                inject_fault(fault);
                both.transfer(operation::get, mine, 0, 8 * MiB, route::staging);
                clear_faults();
                both.transfer_all(mine, 0, 8 * MiB, route::ipc);
            });
    }
}

TEST(import, asks_nothing_of_the_driver_after_the_key_is_unpacked)
{
    job().ranks(2).run([](rank &self) {
        ipc_side side(self);
        const vmm_memory mine(8 * MiB, 4, self.index() % gpu_count());
        mine.fill(self.index());
        if (!side.pair_up()) {
            const auto registered = side.offer(mine);
            self.barrier();
            return;
        }
        const remote_buffer theirs(side.sharing, self, 1);
        inject_fault("import");
        inject_fault("export");
        EXPECT_EQ(side.get(mine, theirs), UCS_OK);
        EXPECT_TRUE(mine.holds(1));
        self.barrier();
    });
}

// hipIpcGetMemHandle makes such a handle. ROCr 7 keeps a token for it with the
// buffer, which 1.21 clears when it unmaps an imported VMM handle.
TEST(letting_go, leaves_the_owners_ipc_handle_working)
{
    if (!rocm_is_6_3_or_later()) {
        GTEST_SKIP() << "this ROCr has only legacy IPC handles";
    }
    job().ranks(2).env("HSA_ENABLE_IPC_MODE_LEGACY", "0").run([](rank &self) {
        ipc_side side(self);
        const pool_memory mine(4 * MiB);
        mine.fill(self.index());
        if (!side.pair_up()) {
            hsa_amd_ipc_memory_t handle{};
            require(hsa_amd_ipc_memory_create(mine.at(), mine.size(), &handle),
                    "create an IPC handle");
            self.send_value(0, handle);
            const auto registered = side.offer(mine);
            self.barrier();
            return;
        }
        const auto handle = self.receive_value<hsa_amd_ipc_memory_t>(1);
        EXPECT_EQ(side.get(mine, remote_buffer(side.sharing, self, 1)), UCS_OK);
        side.ipc.disconnect();
        EXPECT_EQ(plugin_counter("ipc_mapped_bytes"), 0U);
        EXPECT_TRUE(attached_memory(handle, mine.size(), 0).holds(1));
        self.barrier();
    });
}

TEST(letting_go, leaves_no_record_for_later_allocations_to_trip_over)
{
    job().ranks(2).run([](rank &self) {
        ipc_side side(self);
        const vmm_memory mine(32 * MiB, 8);
        if (!side.pair_up()) {
            const auto registered = side.offer(mine);
            self.barrier();
            return;
        }
        EXPECT_EQ(side.get(mine, remote_buffer(side.sharing, self, 1)), UCS_OK);
        side.ipc.disconnect();
        // These take the addresses that the imports had.
        std::list<pool_memory> later;
        for (int count = 0; count < 16; ++count) {
            const memory &added = later.emplace_back(14 * MiB);
            for (size_t offset = 0; offset < added.size(); offset += MiB) {
                hsa_amd_pointer_info_t info{};
                info.size = sizeof(info);
                hsa_amd_pointer_info(added.at(offset), &info, nullptr, nullptr,
                                     nullptr);
                ASSERT_EQ(info.agentBaseAddress, added.at());
            }
        }
        self.barrier();
    });
}

} // namespace
} // namespace rocm_dmabuf::test
