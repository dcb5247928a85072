// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Many blocks in one submission to a copy engine.

#include "share/block_reader.h"
#include "uct/abi/declarations.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <random>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t count = 1000;
/// So many fit into ROCr's queue of copy kernels while that is held.
constexpr size_t few = 40;

job with_lists()
{
    return job().quick_start().runtime_model("rocm7").machine({"--gfx=gfx942"});
}

std::vector<size_t> strided(size_t stride = 2 * block, size_t blocks = count)
{
    std::vector<size_t> offsets(blocks);
    for (size_t i = 0; i < blocks; ++i) {
        offsets[i] = i * stride;
    }
    return offsets;
}

std::vector<size_t> scattered(size_t blocks = count)
{
    std::vector<size_t> offsets = strided(2 * block, blocks);
    std::shuffle(offsets.begin(), offsets.end(), std::mt19937(1));
    return offsets;
}

void expect_blocks(const reader &from, const std::vector<size_t> &offsets)
{
    for (const size_t each : offsets) {
        ASSERT_TRUE(from.arrived(each));
        ASSERT_TRUE(from.mine.holds(each + block, 16, 0, each + block));
    }
    EXPECT_EQ(plugin_counter("ipc_bytes"), offsets.size() * block);
    EXPECT_EQ(plugin_counter("staged_bytes"), 0U);
}

/// Returns the submissions that the engines saw.
uint64_t read(const reader &from, const std::vector<size_t> &offsets)
{
    const uint64_t before = process_counter("gpu.submissions");
    completion gets(static_cast<int>(offsets.size()));
    hold_engines(true);
    for (const size_t each : offsets) {
        EXPECT_EQ(from.start(each, &gets), UCS_INPROGRESS);
    }
    hold_engines(false);
    EXPECT_EQ(from.ipc.wait(gets), UCS_OK);
    const uint64_t submissions = process_counter("gpu.submissions") - before;
    expect_blocks(from, offsets);
    return submissions;
}

void expect_batches(const reader &from, const std::vector<size_t> &offsets)
{
    const uint64_t submissions = read(from, offsets);
    EXPECT_LE(submissions, 2 + offsets.size() / 64);
    EXPECT_EQ(plugin_counter("engine_submissions"), submissions);
    EXPECT_EQ(plugin_counter("engine_commands"), offsets.size());
}

void expect_singles(const reader &from)
{
    EXPECT_EQ(read(from, scattered(few)), few);
}

TEST(batch, takes_scattered_blocks_where_rocr_has_lists)
{
    with_reader(with_lists(),
                [](const reader &from) { expect_batches(from, scattered()); });
}

TEST(batch, takes_blocks_at_a_stride_on_any_rocr)
{
    // ROCr writes a stride above 512 KiB into its packet in another way.
    for (const size_t stride : {2 * block, block + 16, MiB}) {
        with_reader(job().quick_start(), [=](const reader &from) {
            expect_batches(
                from, strided(stride, std::min(count, cache_size / stride)));
        });
    }
}

// The other GPU has no access, and would fault.
TEST(batch, keeps_its_gpu_if_rocr_reverses_copies)
{
    for (const std::vector<size_t> &offsets : {scattered(), strided()}) {
        with_reader(with_lists().env("HSA_REV_COPY_DIR", "1"),
                    [&](const reader &from) { expect_batches(from, offsets); });
    }
}

TEST(batch, stays_off_the_first_engine_of_a_gfx90a_unless_told)
{
    const job mi200 =
        job().quick_start().runtime_model("rocm7").machine({"--gfx=gfx90a"});
    with_reader(mi200, expect_singles);
    with_reader(job(mi200).env("UCX_ROCM_IPC_BATCH_COPIES", "yes"),
                [](const reader &from) { expect_batches(from, scattered()); });
}

TEST(batch, can_be_turned_off)
{
    with_reader(
        with_lists().env("UCX_ROCM_IPC_BATCH_COPIES", "no"),
        [](const reader &from) { EXPECT_EQ(read(from, strided()), count); });
}

TEST(batch, is_not_tried_without_copy_engines)
{
    with_reader(with_lists().env("HSA_ENABLE_SDMA", "0"),
                [](const reader &from) {
                    expect_singles(from);
                    EXPECT_EQ(plugin_counter("batches_refused"), 0U);
                });
}

TEST(batch, goes_as_single_copies_when_rocr_refuses)
{
    const job forced = with_lists()
                           .env("HSA_ENABLE_SDMA", "0")
                           .env("UCX_ROCM_IPC_BATCH_COPIES", "yes");
    for (const std::vector<size_t> &offsets :
         {scattered(few), strided(2 * block, few)}) {
        with_reader(forced, [&](const reader &from) {
            EXPECT_EQ(read(from, offsets), few);
            EXPECT_EQ(plugin_counter("batches_refused"), 1U);
        });
    }
}

TEST(batch, neither_delays_a_lone_get_nor_waits_for_the_application)
{
    with_reader(with_lists(), [](const reader &from) {
        const std::vector<size_t> offsets{9 * block, 0, 5 * block};
        hold_engines(true);
        for (const size_t each : offsets) {
            ASSERT_EQ(from.start(each), UCS_INPROGRESS);
            EXPECT_EQ(plugin_counter("engine_submissions"), 1U);
        }
        hold_engines(false);
        EXPECT_TRUE(eventually([&] { return from.arrived(5 * block); }));
        EXPECT_EQ(from.ipc.flush(), UCS_OK);
        expect_blocks(from, offsets);
        EXPECT_EQ(plugin_counter("engine_submissions"), 2U);
    });
}

TEST(batch, fails_every_operation_in_it_and_no_other)
{
    with_reader(with_lists().logs("the GPU reported a failed copy", 1),
                [](const reader &from) {
                    const std::vector<size_t> offsets = scattered();
                    std::array<completion, 7> gets;
                    hold_engines(true);
                    inject_fault("copy:min-size=32K");
                    for (size_t i = 0; i < gets.size(); ++i) {
                        if (i == gets.size() - 1) {
                            from.ipc.progress();
                        }
                        ASSERT_EQ(from.start(offsets[i], &gets[i]),
                                  UCS_INPROGRESS);
                    }
                    hold_engines(false);
                    for (size_t i = 0; i < gets.size(); ++i) {
                        const bool went_alone = i == 0 || i == gets.size() - 1;
                        EXPECT_EQ(from.ipc.wait(gets[i]),
                                  went_alone ? UCS_OK : UCS_ERR_IO_ERROR);
                        EXPECT_EQ(from.arrived(offsets[i]), went_alone);
                    }
                });
}

TEST(batch, is_repeated_after_a_passing_failure)
{
    with_reader(with_lists(), [](const reader &from) {
        inject_fault("copy:min-size=32K:count=1");
        read(from, scattered());
        EXPECT_GT(plugin_counter("copies_repeated"), 1U);
    });
}

class scatter_gather : public testing::TestWithParam<operation> {
protected:
    void SetUp() override
    {
        if (call() == nullptr) {
            GTEST_SKIP() << "this UCX has no such operation";
        }
    }

    static uct::abi::sgl_op call()
    {
        return reinterpret_cast<uct::abi::sgl_op>(
            dlsym(RTLD_DEFAULT, GetParam() == operation::put
                                    ? "uct_ep_put_sgl_zcopy"
                                    : "uct_ep_get_sgl_zcopy"));
    }

    static ucs_status_t run(const reader &from,
                            const std::vector<size_t> &offsets,
                            const size_t *strides = nullptr)
    {
        std::vector<void *> buffers;
        std::vector<uint64_t> addresses;
        for (const size_t each : offsets) {
            buffers.push_back(from.mine.at(each % cache_size));
            addresses.push_back(
                reinterpret_cast<uintptr_t>(from.theirs.address + each));
        }
        const std::vector lengths(offsets.size(), block);
        const std::vector keys(offsets.size(), from.theirs.key.get());
        completion done;
        hold_engines(true);
        const ucs_status_t status =
            call()(from.ipc.ep(), buffers.data(), lengths.data(), nullptr,
                   addresses.data(), keys.data(), strides, strides,
                   offsets.size(), &done);
        hold_engines(false);
        return status == UCS_INPROGRESS ? from.ipc.wait(done) : status;
    }
};

INSTANTIATE_TEST_SUITE_P(, scatter_gather,
                         testing::Values(operation::put, operation::get),
                         testing::PrintToStringParamName());

TEST_P(scatter_gather, is_one_operation_in_a_few_submissions)
{
    with_reader(with_lists(), [](const reader &from) {
        ASSERT_EQ(run(from, scattered()), UCS_OK);
        EXPECT_LE(plugin_counter("engine_submissions"), count / 64);
        EXPECT_EQ(plugin_counter("ipc_bytes"), count * block);
        if (GetParam() == operation::get) {
            expect_blocks(from, scattered());
            return;
        }
        ASSERT_EQ(from.ipc.run(operation::get, from.mine.at(), cache_size,
                               from.theirs.address, from.theirs.key.get()),
                  UCS_OK);
        for (const size_t each : scattered()) {
            ASSERT_TRUE(from.mine.holds(each, block, 0, each));
            ASSERT_TRUE(from.arrived(each + block));
        }
    });
}

TEST_P(scatter_gather, refuses_what_it_cannot_do_and_says_why)
{
    with_reader(job()
                    .quick_start()
                    .logs("lie outside the remote key", 1)
                    .logs("has repeated elements", 1)
                    .logs("more than 4096 elements", 1),
                [](const reader &from) {
                    const size_t one = 1;
                    EXPECT_EQ(run(from, {}), UCS_OK);
                    EXPECT_EQ(run(from, {0}, &one), UCS_ERR_UNSUPPORTED);
                    EXPECT_EQ(run(from, std::vector<size_t>(4097)),
                              UCS_ERR_INVALID_PARAM);
                    EXPECT_EQ(plugin_counter("ipc_bytes"), 0U);
                    EXPECT_EQ(run(from, {0, cache_size}), UCS_ERR_OUT_OF_RANGE);
                });
}

#if UCP_API_VERSION >= UCP_VERSION(1, 22)
TEST(scatter_gather_put, goes_from_ucp_through_rocm_ipc)
{
    with_lists().ranks(2).run([](rank &self) {
        link both(self);
        const pool_memory mine(cache_size, self.index() % gpu_count());
        mine.fill(self.index());
        const mapping mapped(both.ucp, mine);
        self.send(self.other(), mapped.pack());
        const remote_region theirs(both.ep(), self.receive(self.other()));
        std::vector<void *> buffers;
        std::vector<uint64_t> addresses;
        for (const size_t each : scattered()) {
            buffers.push_back(mine.at(each));
            addresses.push_back(theirs.address() + each);
        }
        const std::vector lengths(count, block);
        const std::vector handles(count, mapped.get());
        const std::vector keys(count, theirs.key());

        ucp_dt_local_sgl_t local{};
        local.field_mask = UCP_DT_LOCAL_SGL_FIELD_BUFFERS |
                           UCP_DT_LOCAL_SGL_FIELD_LENGTHS |
                           UCP_DT_LOCAL_SGL_FIELD_MEMHS;
        local.buffers = buffers.data();
        local.lengths = lengths.data();
        local.memhs = handles.data();
        ucp_dt_remote_sgl_t remote{};
        remote.field_mask = UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS |
                            UCP_DT_REMOTE_SGL_FIELD_LENGTHS |
                            UCP_DT_REMOTE_SGL_FIELD_RKEYS;
        remote.remote_addrs = addresses.data();
        remote.lengths = lengths.data();
        remote.rkeys = keys.data();
        ucp_request_param_t params{};
        params.op_attr_mask =
            UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REMOTE_DATATYPE |
            UCP_OP_ATTR_FIELD_REMOTE | UCP_OP_ATTR_FIELD_REMOTE_COUNT;
        params.datatype = params.remote_datatype = ucp_dt_make_sgl();
        params.remote = &remote;
        params.remote_count = count;
        if (self.index() == 0) {
            EXPECT_EQ(both.local.finish(both.ep(),
                                        ucp_put_nbx(both.ep(), &local, count,
                                                    UCP_REMOTE_ADDR_INVALID,
                                                    UCP_RKEY_INVALID, &params)),
                      UCS_OK);
            EXPECT_EQ(plugin_counter("ipc_bytes"), count * block);
        }
        self.barrier();
        for (const size_t each : scattered()) {
            ASSERT_TRUE(mine.holds(each, block, 0, each));
            ASSERT_TRUE(
                mine.holds(each + block, block, self.index(), each + block));
        }
    });
}
#endif

} // namespace
} // namespace rocm_dmabuf::test
