// SPDX-License-Identifier: BSD-3-Clause
// The rules of ConnectX's keys. UCX's own transports check its queues, in
// test/plugin/transports_test.cc.
#include "config.h"

#include "gpu.h"
#include "loopback.h"
#include "sim/mlx5/command.h"

#include <infiniband/mlx5dv.h>
#include <sys/mman.h>

#define MLX5DV(name) control<decltype(mlx5dv_##name)>("mlx5dv_" #name)

namespace rocm_dmabuf::test {
namespace {

constexpr int on_demand = all_access | IBV_ACCESS_ON_DEMAND;

uint64_t address_of(const void *pointer)
{
    return reinterpret_cast<uint64_t>(pointer);
}

owned<ibv_context> open_devx(int index)
{
    ibv_device **devices = ibv_get_device_list(nullptr);
    mlx5dv_context_attr wanted{};
    wanted.flags = MLX5DV_CONTEXT_FLAGS_DEVX;
    ibv_context *opened = MLX5DV(open_device)(devices[index], &wanted);
    ibv_free_device_list(devices);
    return {opened, ibv_close_device};
}

/// Shows a page of another key at `iova`, for remote writes only.
class indirect_key {
public:
    static constexpr uint64_t iova = 0x5000000;

    indirect_key(const nic &adapter, uint32_t below, uint64_t address)
    {
        const std::pair<sim::field, uint64_t> fields[] = {
            {{0, 16}, static_cast<uint64_t>(sim::opcode::create_key)},
            {{0x92, 1}, 1},                   // rw
            {{0x96, 2}, 3},                   // KSM
            {{0xe8, 24}, adapter.pd->handle}, // pd
            {{0x100, 64}, iova},              // start_addr
            {{0x140, 64}, page},              // len
            {{0x25b, 5}, 12},                 // log_entity_size
            {{0x300, 32}, 1},                 // the number of entries
            {{0x8a0, 32}, below},
            {{0x8c0, 64}, address}};
        std::array<char, 0x120> in{};
        sim::command writer(nullptr, 0, in.data(), in.size());
        for (const auto &[place, value] : fields) {
            writer.answer(place, value);
        }
        std::array<uint32_t, 4> out{};
        object.reset(MLX5DV(devx_obj_create)(adapter.context.get(), in.data(),
                                             in.size(), out.data(),
                                             sizeof(out)));
        EXPECT_NE(object, nullptr);
        key = be32toh(out[2]) << 8;
    }

    owned<mlx5dv_devx_obj> object{nullptr, MLX5DV(devx_obj_destroy)};
    uint32_t key;
};

TEST(sim_connectx, gives_each_nic_the_interfaces_that_were_asked_for)
{
    on_machine({"--nics=3", "--nic-api=verbs,mlx5,devx"}, [] {
        for (const int index : {0, 1, 2}) {
            const nic adapter(index);
            EXPECT_EQ(MLX5DV(is_supported)(adapter.context->device), index > 0);
            EXPECT_EQ(open_devx(index) != nullptr, index == 2);
            uint64_t word = 0;
            EXPECT_EQ(error_of(ibv_reg_mr(adapter.pd.get(), &word, sizeof(word),
                                          on_demand)),
                      index > 0 ? 0 : EOPNOTSUPP);
        }
    });
}

TEST(sim_connectx, pages_in_what_is_mapped_at_the_time_of_an_access)
{
    on_machine({"--nic-api=mlx5"}, [] {
        const nic adapter;
        auto *host = static_cast<uint64_t *>(
            mmap(nullptr, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        const auto region =
            own(ibv_reg_mr(adapter.pd.get(), host, page, on_demand));
        ASSERT_NE(region, nullptr);
        EXPECT_EQ(adapter.write_word(address_of(host), region->rkey),
                  IBV_WC_REM_ACCESS_ERR);
        ASSERT_EQ(mprotect(host, page, PROT_READ | PROT_WRITE), 0);
        EXPECT_EQ(adapter.write_word(address_of(host), region->rkey),
                  IBV_WC_SUCCESS);
        EXPECT_EQ(*host, adapter.word);
        EXPECT_EQ(counter("nic.mlx5.on_demand_registrations"), 1U);
    });
}

TEST(sim_connectx, never_pages_in_gpu_memory)
{
    on_machine({"--nic-api=mlx5", "--peermem=yes"}, [] {
        const nic adapter;
        runtime rocr;
        char *memory = rocr.gpus[0].allocate(whole_buffer);
        EXPECT_EQ(
            error_of(ibv_reg_dmabuf_mr(adapter.pd.get(), 0, page, 0,
                                       export_dmabuf(memory).get(), on_demand)),
            EINVAL);
        const auto region =
            own(ibv_reg_mr(adapter.pd.get(), memory, page, on_demand));
        ASSERT_NE(region, nullptr);
        EXPECT_EQ(adapter.write_word(address_of(memory), region->rkey),
                  IBV_WC_REM_ACCESS_ERR);
    });
}

TEST(sim_connectx, fails_a_short_read_that_the_cpu_cannot_deliver)
{
    on_machine({"--nic-api=mlx5", "--bar=small"}, [] {
        const nic adapter;
        runtime rocr;
        char *memory = rocr.gpus[0].allocate(whole_buffer);
        const auto region =
            own(ibv_reg_dmabuf_mr(adapter.pd.get(), 0, page, address_of(memory),
                                  export_dmabuf(memory).get(), all_access));
        const auto read = [&](ibv_sge to) {
            return adapter.transfer(IBV_WR_RDMA_READ, to,
                                    address_of(memory) + 64, region->rkey);
        };
        EXPECT_EQ(read({address_of(memory), 33, region->lkey}), IBV_WC_SUCCESS);
        EXPECT_NE(read({address_of(memory), 32, region->lkey}), IBV_WC_SUCCESS);
        EXPECT_EQ(read(adapter.word_sge()), IBV_WC_SUCCESS);
        EXPECT_EQ(adapter.word, 0U);
    });
}

TEST(sim_connectx, ends_an_indirect_key_with_itself_or_the_key_below)
{
    on_machine({"--nic-api=devx"}, [] {
        const nic adapter(open_devx(0));
        runtime rocr;
        char *memory = rocr.gpus[0].allocate(whole_buffer);
        auto region =
            own(ibv_reg_dmabuf_mr(adapter.pd.get(), 0, 2 * page, 0,
                                  export_dmabuf(memory).get(), all_access));
        indirect_key first(adapter, region->lkey, page);
        const indirect_key second(adapter, region->lkey, page);
        const uint64_t iova = indirect_key::iova;

        EXPECT_EQ(adapter.write_word(iova + 8, first.key), IBV_WC_SUCCESS);
        EXPECT_EQ(memcmp(memory + page + 8, &adapter.word, 8), 0);
        EXPECT_EQ(counter("nic.mlx5.indirect_bytes"), 8U);
        EXPECT_EQ(adapter.write_word(iova + page, first.key),
                  IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(adapter.transfer(IBV_WR_RDMA_READ, adapter.word_sge(), iova,
                                   first.key),
                  IBV_WC_REM_ACCESS_ERR);

        first.object.reset();
        EXPECT_EQ(adapter.write_word(iova, first.key), IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(adapter.write_word(iova, second.key), IBV_WC_SUCCESS);
        region.reset();
        EXPECT_EQ(adapter.write_word(iova, second.key), IBV_WC_REM_ACCESS_ERR);
    });
}

} // namespace
} // namespace rocm_dmabuf::test
