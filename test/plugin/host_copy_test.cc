// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Copies to and from host memory that the plugin does not pin for them.

#include "plugin/loopback.h"
#include "support/job.h"

#include <array>
#include <cstring>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t block = 32 * KiB;
constexpr std::array both_ways{operation::put, operation::get};

uint64_t submissions()
{
    return process_counter("gpu.submissions");
}

/// The engine is held, so a call that waited for it would never return.
void start_blocks(const loopback &copy, operation which, const memory &local,
                  const memory &remote, size_t step, completion &done)
{
    hold_engines(true);
    for (size_t at = 0; at < local.size(); at += step) {
        ASSERT_EQ(copy.start(which, local.at(at),
                             std::min(step, local.size() - at), remote.at(at),
                             0, &done),
                  UCS_INPROGRESS);
    }
    hold_engines(false);
}

TEST(host_pool, takes_one_asynchronous_copy)
{
    job().quick_start().run([](rank &) {
        const loopback copy;
        const host_memory host(16 * MiB, host_memory::pinned);
        const pool_memory vram(16 * MiB);
        for (const operation which : both_ways) {
            host.fill(1);
            vram.fill(2);
            const uint64_t before = submissions();
            completion done;
            start_blocks(copy, which, host, vram, 16 * MiB, done);
            ASSERT_EQ(copy.wait(done), UCS_OK);
            EXPECT_EQ(submissions() - before, 1U);
            EXPECT_TRUE(which == operation::put ? vram.holds(1)
                                                : host.holds(2));
        }
    });
}

// A copy by a GPU that has no access is a fatal fault.
TEST(host_pool, is_staged_if_the_gpu_has_no_access_to_it)
{
    job().quick_start().run([](rank &) {
        const loopback copy;
        const pool_memory vram(block);
        const host_memory expected(block);
        vram.fill(1);
        expected.fill(1);
        char *closed = allocate(cpu_device().pool, block);
        ASSERT_EQ(copy.run(operation::get, closed, block, vram.at()), UCS_OK);
        EXPECT_EQ(std::memcmp(closed, expected.at(), block), 0);
        EXPECT_EQ(plugin_counter("staged_bytes"), block);
        hsa_amd_memory_pool_free(closed);
    });
}

TEST(host_pool, takes_blocks_in_a_batch)
{
    job().quick_start().env("UCX_ROCM_COPY_H2D_THRESH", "0").run([](rank &) {
        constexpr int count = 100;
        const loopback copy;
        const host_memory host(count * block, host_memory::pinned);
        const pool_memory vram(count * block);
        for (const operation which : both_ways) {
            host.fill(1);
            vram.fill(2);
            const uint64_t before = submissions();
            completion done(count);
            start_blocks(copy, which, host, vram, block, done);
            ASSERT_EQ(copy.wait(done), UCS_OK);
            EXPECT_LE(submissions() - before, 3U);
            EXPECT_TRUE(which == operation::put ? vram.holds(1)
                                                : host.holds(2));
        }
    });
}

TEST(bounce_buffer, serves_more_than_it_holds_while_the_application_computes)
{
    job().quick_start().machine({"--bar=small"}).run([](rank &) {
        constexpr int count = 100;
        const loopback copy;
        const host_memory host(count * block - 7);
        const pool_memory vram(host.size());
        for (const operation which : both_ways) {
            host.fill(1);
            vram.fill(2);
            const uint64_t before = plugin_counter("engine_submissions");
            completion done(count);
            start_blocks(copy, which, host, vram, block, done);
            EXPECT_TRUE(eventually([&] {
                return plugin_counter("engine_submissions") == before + count;
            }));
            ASSERT_EQ(copy.wait(done), UCS_OK);
            EXPECT_TRUE(which == operation::put ? vram.holds(1)
                                                : host.holds(2));
        }
        EXPECT_EQ(plugin_counter("staged_bytes"), 2 * host.size());
    });
}

TEST(bounce_buffer, keeps_several_parts_in_flight_between_gpus_without_a_link)
{
    job().quick_start().machine({"--link=pcie", "--bar=small"}).run([](rank &) {
        const loopback copy;
        const pool_memory from(3 * MiB + 1, 0);
        const pool_memory to(from.size(), 1);
        from.fill(1);
        completion done;
        hold_engines(true);
        ASSERT_EQ(
            copy.start(operation::get, to.at(), to.size(), from.at(), 0, &done),
            UCS_INPROGRESS);
        EXPECT_EQ(plugin_counter("engine_submissions"), 4U);
        hold_engines(false);
        EXPECT_TRUE(eventually([&] { return static_cast<bool>(to.holds(1)); }));
        EXPECT_EQ(copy.wait(done), UCS_OK);
        EXPECT_EQ(plugin_counter("staged_bytes"), to.size());
    });
}

TEST(bounce_buffer, fails_an_operation_if_only_its_first_part_fails)
{
    job()
        .quick_start()
        .machine({"--link=pcie", "--bar=small"})
        .logs("the GPU reported a failed copy", 1)
        .run([](rank &) {
            const loopback copy;
            const pool_memory from(256 * KiB + 1, 0);
            const pool_memory to(from.size(), 1);
            inject_fault("copy:min-size=2");
            EXPECT_EQ(copy.run(operation::get, to.at(), to.size(), from.at()),
                      UCS_ERR_IO_ERROR);
        });
}

} // namespace
} // namespace rocm_dmabuf::test
