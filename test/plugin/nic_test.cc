// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// GPU memory across the NIC, through dma-buf.

#include "support/job.h"
#include "support/other_ucx.h"
#include "support/ucp_link.h"

namespace rocm_dmabuf::test {
namespace {

struct variant {
    const char *name;
    strings machine;
    const char *setting = "UCX_RCACHE_ENABLE";
    const char *value = "try";
};

void PrintTo(const variant &value, std::ostream *stream)
{
    *stream << value.name;
}

class nic : public testing::TestWithParam<variant> {
protected:
    static job pair()
    {
        return job()
            .ranks(2)
            .over_nic()
            .machine(GetParam().machine)
            .env(GetParam().setting, GetParam().value);
    }
};

INSTANTIATE_TEST_SUITE_P(
    with, nic,
    testing::Values(
        variant{"defaults", {}}, variant{"small_bar", {"--bar=small"}},
        variant{"no_rcache", {}, "UCX_RCACHE_ENABLE", "n"},
        variant{"no_memtype_cache", {"--bar=small"}, "UCX_MEMTYPE_CACHE", "n"}),
    testing::PrintToStringParamName());

const std::vector<size_t> sizes{1,        8,         65,      4097,    8 * KiB,
                                64 * KiB, 512 * KiB, 2097275, 16 * MiB};

// UCX's verbs transport cannot read less than 65 bytes, so UCP has the other
// side send those, into a receive buffer.
std::optional<route> best_route(operation which, size_t size)
{
    if (size > 64 || which == operation::put) {
        return route::dmabuf;
    }
    return which == operation::tag ? std::optional(route::dmabuf_at_sender)
                                   : std::nullopt;
}

TEST_P(nic, carries_tagged_messages_of_every_size)
{
    pair().zero_copy().run([](rank &self) {
        link both(self);
        const pool_memory mine(17 * MiB, self.index() % gpu_count());
        for (const size_t size : sizes) {
            both.transfer(operation::tag, mine, 4099, size,
                          best_route(operation::tag, size));
        }
    });
}

// Left to itself, UCP sends small messages eagerly.
TEST_P(nic, is_what_ucp_chooses_for_large_messages)
{
    pair().run([](rank &self) {
        link both(self);
        const pool_memory mine(17 * MiB);
        for (const size_t size : sizes) {
            both.transfer(operation::tag, mine, 4099, size,
                          size >= 512 * KiB ? std::optional(route::dmabuf)
                                            : std::nullopt);
        }
    });
}

void expect_blocking_sends_zero_copy(job settings)
{
    // Rank 1's GPU is under another PCI root than the NIC.
    settings.ranks(2)
        .over_nic()
        .machine({"--nics=1", "--nic-speed=100"})
        .quick_start()
        .run([](rank &self) {
            link_options as_mpi;
            as_mpi.blocking_sends = true;
            link both(self, as_mpi);
            const pool_memory mine(2 * MiB, self.index() % gpu_count());
            for (const size_t size : {64 * KiB, 300 * KiB, 2 * MiB}) {
                both.transfer(operation::tag, mine, 0, size, route::dmabuf);
            }
        });
}

TEST(blocking_send, is_zero_copy_at_both_ends_from_64_kib)
{
    for (const char *ranks_on_node : {"1", "8"}) {
        expect_blocking_sends_zero_copy(
            job().env("UCX_NUM_PPN", ranks_on_node));
    }
}

TEST(blocking_send, is_so_on_every_other_ucx)
{
    if (other_ucx_prefixes().empty()) {
        GTEST_SKIP() << "ROCM_DMABUF_TEST_OTHER_UCX is not set";
    }
    for (const std::string &prefix : other_ucx_prefixes()) {
        SCOPED_TRACE(prefix);
        expect_blocking_sends_zero_copy(
            job()
                .preload_plugin()
                .may_log("UCP API version is incompatible")
                .env("LD_LIBRARY_PATH", prefix + "/lib"));
    }
}

TEST_P(nic, carries_puts_and_gets_of_every_size)
{
    pair().run([](rank &self) {
        link both(self);
        const pool_memory mine(17 * MiB, self.index() % gpu_count());
        EXPECT_EQ(mapping(both.ucp, mine).type(), UCS_MEMORY_TYPE_ROCM);
        for (const size_t size : sizes) {
            both.transfer(operation::put, mine, 100, size, route::dmabuf);
            both.transfer(operation::get, mine, 100, size,
                          best_route(operation::get, size));
        }
    });
}

TEST_P(nic, keeps_the_offset_of_sub_allocations)
{
    pair().run([](rank &self) {
        link both(self);
        const pool_memory block(6 * MiB);
        const fragment_memory fragment(MiB / 2);
        for (const memory *mine :
             std::initializer_list<const memory *>{&block, &fragment}) {
            for (const size_t offset :
                 {size_t{0}, size_t{1}, size_t{4095},
                  (2 * MiB + 512) % mine->size(), mine->size() - 1}) {
                const size_t length = std::min(mine->size() - offset, 9 * KiB);
                both.transfer(operation::put, *mine, offset, length,
                              route::dmabuf);
                both.transfer(operation::get, *mine, offset, length,
                              best_route(operation::get, length));
            }
        }
    });
}

TEST_P(nic, carries_odd_sizes_and_neighbouring_allocations)
{
    pair().zero_copy().run([](rank &self) {
        link both(self);
        for (const size_t size : {1, 65, 4096, 4097, 2097275}) {
            const pool_memory first(size);
            const pool_memory second(size);
            for (const memory *mine : {&first, &second, &first}) {
                for (const operation which : all_operations) {
                    both.transfer(which, *mine, 0, size,
                                  best_route(which, size));
                }
            }
        }
    });
}

job nic_pair()
{
    return job().ranks(2).over_nic();
}

TEST(nic_transfer, reaches_past_4_gib)
{
    nic_pair().run([](rank &self) {
        link both(self);
        const pool_memory mine(5 * GiB);
        both.transfer_all(mine, 4 * GiB + 12345, MiB, route::dmabuf);
    });
}

TEST(nic_transfer, registers_a_whole_allocation_only_if_ucp_is_told_to)
{
    for (const char *whole : {"cuda", "rocm"}) {
        nic_pair()
            .env("UCX_MEMTYPE_REG_WHOLE_ALLOC_TYPES", whole)
            .run([&](rank &self) {
                link both(self);
                const pool_memory mine(8 * MiB);
                both.transfer(operation::tag, mine, 0, MiB, route::dmabuf);
                both.transfer(operation::tag, mine, 5 * MiB, MiB,
                              route::dmabuf);
                EXPECT_EQ(plugin_counter("registrations_dmabuf"),
                          whole == std::string("rocm") ? 1U : 2U);
            });
    }
}

TEST_P(nic, leaks_no_descriptor_and_no_vram)
{
    pair().ranks(1).run([](rank &) {
        const context ucp;
        const uint64_t vram = vram_in_use();
        {
            const pool_memory buffer(80 * MiB);
            const size_t before = open_descriptors();
            limit_descriptors(64);
            for (size_t i = 0; i < 10000; ++i) {
                ASSERT_EQ(mapping(ucp, buffer.at(i * 8192), 4096).status(),
                          UCS_OK);
            }
            EXPECT_EQ(open_descriptors(), before);
            EXPECT_GE(plugin_counter("exports"), 10000U);
        }
        EXPECT_EQ(vram_in_use(), vram);
    });
}

TEST(nic_registration, refuses_a_range_past_its_allocation)
{
    job()
        .over_nic()
        .logs("run past the end of the GPU allocation", 1)
        .may_log("failed to register address")
        .run([](rank &) {
            const context ucp;
            const pool_memory buffer(4 * MiB);
            EXPECT_EQ(mapping(ucp, buffer.at(), 4 * MiB + 4096).status(),
                      UCS_ERR_OUT_OF_RANGE);
            EXPECT_EQ(plugin_counter("registrations_dmabuf"), 0U);
            EXPECT_EQ(mapping(ucp, buffer).status(), UCS_OK);
        });
}

} // namespace
} // namespace rocm_dmabuf::test
