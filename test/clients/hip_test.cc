// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Memory from each of HIP's allocators.

#include "clients/hip.h"
#include "support/job.h"
#include "support/rocr_release.h"
#include "support/uct_link.h"

#include <array>
#include <random>

namespace rocm_dmabuf::test {
namespace {

class hip : public testing::TestWithParam<route> {
protected:
    static job pair()
    {
        return GetParam() == route::dmabuf ? job().ranks(2).over_nic()
                                           : job().ranks(2);
    }

    static void exchange(link &both, const memory &mine, size_t offset,
                         size_t length)
    {
        both.transfer_all(mine, offset, length, GetParam());

        // Now only HIP writes and reads the GPU's memory.
        const host_memory bytes(length);
        const uint64_t seed = 1000 + offset;
        if (both.self.index() == 0) {
            bytes.fill(seed);
            hip_copy(mine.at(offset), bytes.at(), length);
            EXPECT_EQ(both.local.wait(
                          both.local.send(both.ep(), mine.at(offset), length)),
                      UCS_OK);
        } else {
            EXPECT_EQ(
                both.local.wait(both.local.receive(mine.at(offset), length)),
                UCS_OK);
            hip_copy(bytes.at(), mine.at(offset), length);
            EXPECT_TRUE(bytes.holds(seed));
        }
        both.self.barrier();
    }
};

INSTANTIATE_TEST_SUITE_P(over, hip, testing::Values(route::dmabuf, route::ipc),
                         testing::PrintToStringParamName());

TEST_P(hip, sends_hipMalloc_and_hipMallocAsync_memory)
{
    pair().run([](rank &self) {
        const int gpu = use_hip_device(self.index());
        const hip_memory early(2 * MiB, gpu);
        const hip_memory early_async(2 * MiB, gpu, hip_memory::stream_ordered);
        link both(self);
        exchange(both, early, 4099, MiB);
        exchange(both, early_async, 4099, MiB);
        // The second round gets the addresses of the first.
        for (int round = 0; round < 2; ++round) {
            for (const auto source :
                 {hip_memory::plain, hip_memory::stream_ordered}) {
                exchange(both, hip_memory(4 * MiB, gpu, source), round, MiB);
            }
        }
    });
}

// HIP 7 carves such memory from VMM handles of 32 MiB.
TEST_P(hip, sends_hipMallocAsync_memory_of_random_sizes)
{
    pair().zero_copy().run([](rank &self) {
        const int gpu = use_hip_device(self.index());
        link both(self);
        const domain md;
        std::mt19937 random(1);
        // So that the two ranks' handles end at different offsets.
        const hip_memory first((1 + 6 * self.index()) * MiB, gpu,
                               hip_memory::stream_ordered);
        std::array<std::unique_ptr<hip_memory>, 4> live;
        int spanning = 0;
        for (size_t round = 0; round < 12; ++round) {
            const size_t size =
                100 + random() % (round % 3 == 0 ? 40 * MiB : 4 * MiB);
            auto &mine = live.at(random() % live.size());
            mine = std::make_unique<hip_memory>(size, gpu,
                                                hip_memory::stream_ordered);
            spanning += md.query(mine->at(), size).fd.valid() ? 0 : 1;
            both.transfer(round % 2 == 0 ? operation::tag
                                         : all_operations[1 + round / 2 % 2],
                          *mine, 0, size, GetParam());
        }
        EXPECT_EQ(spanning != 0, rocm_is_7_or_later());
    });
}

TEST_P(hip, sends_from_a_reservation_that_grows_and_shrinks)
{
    pair().run([](rank &self) {
        constexpr size_t piece = 2 * MiB;
        hip_reservation cache(64 * MiB, use_hip_device(self.index()));
        cache.grow(piece);
        link both(self);
        exchange(both, cache, 0, piece);

        cache.grow(piece);
        exchange(both, cache, piece, piece);
        exchange(both, cache, 100, MiB);

        cache.shrink();
        cache.grow(2 * piece);
        exchange(both, cache, piece + 100, 3 * MiB);
    });
}

TEST_P(hip, sends_a_range_over_several_hipMemCreate_handles)
{
    pair().run([](rank &self) {
        hip_reservation cache(64 * MiB, use_hip_device(self.index()));
        link both(self);
        cache.grow(2 * MiB);
        cache.grow(2 * MiB);
        both.transfer_all(cache, MiB, 2 * MiB, GetParam());
    });
}

TEST(hip_device, gets_the_memory_that_ucx_allocates)
{
    job()
        .machine({"--gpus=3"})
        .view(gpu_view::all)
        .env("HIP_VISIBLE_DEVICES", "1,2,0")
        .run([](rank &) {
            const context ucp;
            for (const int device : {1, 2, 0}) {
                use_hip_device(device);
                EXPECT_EQ(gpu_of_new_memory(ucp), (device + 1) % 3);
            }
        });
}

} // namespace
} // namespace rocm_dmabuf::test
