// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What sets VMM memory apart: extents, holes, growth, and several handles.

#include "rocm/memory/tracker.h"
#include "support/job.h"
#include "support/leak_check.h"
#include "support/rocr_release.h"
#include "support/uct_link.h"

#include <array>
#include <random>

namespace rocm_dmabuf::test {
namespace {

class vmm : public testing::TestWithParam<const char *> {
protected:
    static job on_model() { return job().runtime_model(GetParam()); }
};

INSTANTIATE_TEST_SUITE_P(on, vmm, testing::ValuesIn(runtime_models),
                         [](const auto &info) {
                             return name_of_model(info.param);
                         });

void expect_mapping(const domain &md, const memory &reservation, size_t address,
                    size_t base, size_t size)
{
    const query_answer answer = md.query(reservation.at(address), 1);
    ASSERT_EQ(answer.status, UCS_OK) << address;
    EXPECT_EQ(answer.base_address, reservation.at(base)) << address;
    EXPECT_EQ(answer.alloc_length, size) << address;
    EXPECT_EQ(answer.dmabuf_offset, address - base);
}

TEST_P(vmm, finds_unaligned_mappings_and_declines_holes)
{
    on_model().run([](rank &) {
        const std::map<size_t, size_t> layout{
            {4 * KiB, 4 * KiB},
            {8 * KiB, 2 * MiB},
            {2 * MiB + 8 * KiB, 5 * MiB + 4 * KiB},
            {7 * MiB + 16 * KiB, 12 * KiB},
            {14 * MiB, 2 * MiB}};
        const auto build = [&] {
            auto reservation = vmm_memory::reserve(16 * MiB);
            for (const auto &[base, size] : layout) {
                reservation->map(base, size);
            }
            return reservation;
        };
        const auto earlier = build();
        const domain md;
        const auto later = build();
        for (const auto *each : {earlier.get(), later.get()}) {
            for (const auto &[base, size] : layout) {
                expect_mapping(md, *each, base + size / 3, base, size);
                expect_mapping(md, *each, base + size - 1, base, size);
                expect_mapping(md, *each, base, base, size);
            }
            for (const size_t hole : {size_t{0}, 7 * MiB + 12 * KiB,
                                      7 * MiB + 28 * KiB, 14 * MiB - 1}) {
                EXPECT_EQ(md.query(each->at(hole), 1).status,
                          UCS_ERR_INVALID_ADDR)
                    << hole;
            }
            EXPECT_FALSE(md.query(each->at(7 * MiB), MiB).fd.valid());
        }
        EXPECT_EQ(md.query(vmm_memory::reserve(MiB)->at(), 1).status,
                  UCS_ERR_INVALID_ADDR);
    });
}

TEST_P(vmm, searches_a_huge_mapping_at_most_once)
{
    on_model().machine({"--vram=256G", "--trace-calls"}).run([](rank &) {
        const std::string retains = "calls.hsa_amd_vmem_retain_alloc_handle";
        const vmm_memory earlier(64 * GiB);
        const domain md;
        const vmm_memory later(64 * GiB);
        expect_mapping(md, earlier, 64 * MiB + 1, 0, 64 * GiB);
        const uint64_t before = process_counter(retains);
        for (size_t offset = 64 * GiB - 1; offset > GiB; offset -= GiB) {
            EXPECT_EQ(md.describe(earlier.at(offset)).base_address,
                      earlier.at());
            EXPECT_EQ(md.describe(later.at(offset)).base_address, later.at());
        }
        EXPECT_EQ(process_counter(retains), before);
    });
}

// ROCr 6 cannot back a handle with host memory, so its answer is changed here.
TEST(vmm_memory, is_host_memory_if_the_host_backs_it)
{
    job().without_plugin().run([](rank &) {
        const vmm_memory on_gpu(2 * MiB);
        const vmm_memory on_host(2 * MiB);
        static rocm::runtime rocr;
        rocm::tracker known(rocr);
        EXPECT_TRUE(known.find(rocm::address_of(on_gpu.at(100))));
        rocr.hsa.hsa_amd_vmem_get_alloc_properties_from_handle =
            [](auto, hsa_amd_memory_pool_t *pool, auto) {
                *pool = rocr.host_pool;
                return HSA_STATUS_SUCCESS;
            };
        EXPECT_FALSE(known.find(rocm::address_of(on_host.at(100))));
    });
}

TEST_P(vmm, keeps_working_as_a_reservation_grows)
{
    on_model().ranks(2).over_nic().run([](rank &self) {
        const auto cache = vmm_memory::reserve(8 * MiB);
        cache->map(0, 2 * MiB);
        link both(self);
        for (size_t end = 2 * MiB; end < 8 * MiB; end += 2 * MiB) {
            cache->map(end, 2 * MiB);
            both.transfer(operation::tag, *cache, 8 * KiB, MiB, route::dmabuf);
            both.transfer(operation::get, *cache, end + 8 * KiB, MiB,
                          route::dmabuf);
        }
    });
}

TEST(several_handles, are_staged_on_request_while_each_stays_zero_copy)
{
    if (ucx_minor() < 22) {
        GTEST_SKIP() << "UCX can stage a single range from 1.22 on";
    }
    job()
        .ranks(2)
        .over_nic()
        .env("UCX_ROCM_DMABUF_SPANS", "no")
        .logs("WARN .*the range spans several GPU buffers", 2)
        .run([](rank &self) {
            link both(self);
            for (const bool inner_first : {false, true}) {
                const vmm_memory mine(8 * MiB, 8);
                const auto inner = [&](operation which) {
                    // An eager send would crash on a region with no NIC key.
                    both.transfer(operation::tag, mine, 2 * MiB + 9, 4 * KiB,
                                  std::nullopt);
                    both.transfer(which, mine, 3 * MiB, MiB, route::dmabuf);
                };
                for (const operation which : all_operations) {
                    if (inner_first) {
                        inner(which);
                    }
                    both.transfer(which, mine, 1, 5 * MiB, route::staging);
                    inner(which);
                    both.transfer(which, mine, MiB - 1, 2, route::staging);
                }
            }
        });
}

// On ROCr 6.1 and 6.3, ibv_reg_mr would register host pages in its place.
TEST(vmm_memory, never_goes_through_peermem)
{
    job()
        .ranks(2)
        .over_nic()
        .machine({"--nic-dmabuf=no", "--peermem=yes"})
        .logs("VMM memory reaches a NIC only through dma-buf", 2)
        .may_log("failed to register address")
        .run([](rank &self) {
            link both(self);
            const vmm_memory mine(2 * MiB);
            if (ucx_minor() >= 22) {
                both.transfer_all(mine, 0, 2 * MiB, route::staging);
            } else {
                EXPECT_EQ(mapping(both.ucp, mine).status(), UCS_ERR_IO_ERROR);
            }
            EXPECT_EQ(plugin_counter("registrations_peermem"), 0U);
        });
}

// The remedy that the error names, where UCX cannot stage a single range.
TEST(several_handles, are_staged_by_any_ucx_with_gpu_direct_off)
{
    job()
        .ranks(2)
        .over_nic()
        .env("UCX_IB_GPU_DIRECT_RDMA", "no")
        .run([](rank &self) {
            link both(self);
            both.transfer_all(vmm_memory(4 * MiB, 4), 1, 3 * MiB,
                              route::staging);
        });
}

TEST(imported_memory, is_copied_by_an_engine_of_a_gpu_with_access)
{
    job().run([](rank &) {
        const domain md;
        transport copy(md, "rocm_copy");
        copy.connect(copy.address());
        // GPU 1 backs it, but only GPU 0 may touch it.
        const vmm_memory origin(4 * MiB, 1, 1);
        const auto imported = vmm_memory::reserve(4 * MiB, 0);
        imported->map_imported(0, 4 * MiB, origin.export_handle(0).get());
        const pool_memory own(4 * MiB, 0);
        imported->fill(1);
        ASSERT_EQ(copy.run(operation::get, own.at(), 4 * MiB, imported->at()),
                  UCS_OK);
        EXPECT_TRUE(own.holds(1));
        // With no owner to name, ROCr takes it for a copy within one GPU.
        const bool has_owner =
            md.describe(imported->at()).sys_dev != UCS_SYS_DEVICE_ID_UNKNOWN;
        EXPECT_TRUE(has_owner || rocr_is_1_21_or_later());
        EXPECT_EQ(process_counter("gpu.copies.kernel"), has_owner ? 0U : 1U);
        EXPECT_EQ(process_counter("gpu1.copies"), 0U);
        hsa_access_permission_t access{};
        hsa_amd_vmem_get_access(imported->at(), &access, gpu_agent(1));
        EXPECT_EQ(access, HSA_ACCESS_PERMISSION_NONE);
    });
}

// Given one agent twice, ROCr 1.21 would query the import, and crash.
TEST_P(vmm, copies_to_and_from_an_import_within_one_gpu)
{
    on_model().run([](rank &) {
        const vmm_memory origin(4 * MiB);
        const auto imported = vmm_memory::reserve(4 * MiB);
        imported->map_imported(0, 4 * MiB, origin.export_handle(0).get());
        const domain md;
        transport copy(md, "rocm_copy");
        copy.connect(copy.address());
        const pool_memory own(4 * MiB);
        for (const size_t size : {KiB, 4 * MiB}) {
            own.fill(size);
            ASSERT_EQ(copy.run(operation::put, own.at(), size, imported->at()),
                      UCS_OK);
            EXPECT_TRUE(origin.holds(0, size, size));
            origin.fill(size + 1);
            ASSERT_EQ(copy.run(operation::get, own.at(), size, imported->at()),
                      UCS_OK);
            EXPECT_TRUE(own.holds(0, size, size + 1));
        }
        EXPECT_EQ(plugin_counter("staged_bytes"), 0U);

        // A cache that UCX creates now is told of all memory that there is.
        EXPECT_EQ(mapping(context(), *imported).type(), UCS_MEMORY_TYPE_ROCM);
    });
}

/// Both ranks make the same random moves, and know what must be where.
class random_walk {
public:
    random_walk(link &both, unsigned seed, route direct)
        : both_(both), direct_(direct), random_(seed)
    {
    }

    void step()
    {
        const size_t slot = below(slots);
        switch (below(6)) {
        case 0:
            pools_[slot] =
                pools_[slot]
                    ? nullptr
                    : std::make_unique<pool_memory>(128 + below(3 * MiB));
            break;
        case 1:
            mapped_[slot] ? arena_->unmap(slot * slot_size)
                          : arena_->map(slot * slot_size, slot_size);
            mapped_[slot] = !mapped_[slot];
            break;
        case 2:
            query(slot);
            break;
        case 3:
            if (pools_[slot]) {
                transfer(*pools_[slot], 0, pools_[slot]->size(), direct_);
            }
            break;
        default:
            transfer_mapped(slot);
        }
    }

private:
    static constexpr size_t slots = 6;
    static constexpr size_t slot_size = 256 * KiB;
    // What link::transfer reads and writes around a range.
    static constexpr size_t margin = 8 * KiB;

    size_t below(size_t limit) { return random_() % limit; }

    void query(size_t slot)
    {
        const size_t address = slot * slot_size + below(slot_size);
        if (mapped_[slot]) {
            expect_mapping(md_, *arena_, address, slot * slot_size, slot_size);
        } else {
            EXPECT_EQ(md_.query(arena_->at(address), 1).status,
                      UCS_ERR_INVALID_ADDR);
        }
        if (pools_[slot]) {
            EXPECT_EQ(md_.query(pools_[slot]->at(100), 1).alloc_length,
                      pools_[slot]->size());
        }
    }

    void transfer_mapped(size_t slot)
    {
        if (mapped_[slot] && slot + 1 < slots && mapped_[slot + 1] &&
            below(2) == 0) {
            both_.transfer(all_operations[below(3)], *arena_,
                           slot * slot_size + margin + below(slot_size / 2),
                           slot_size, direct_);
        } else if (mapped_[slot]) {
            transfer(*arena_, slot * slot_size + margin, slot_size - 2 * margin,
                     direct_);
        }
    }

    void transfer(const memory &mine, size_t start, size_t size, route expected)
    {
        const size_t offset = below(size - 100);
        const size_t length = 100 + below(size - 100 - offset);
        both_.transfer(all_operations[below(3)], mine, start + offset, length,
                       expected);
    }

    link &both_;
    const domain md_;
    const route direct_;
    std::mt19937 random_;
    std::unique_ptr<vmm_memory> arena_ = vmm_memory::reserve(slots * slot_size);
    std::array<bool, slots> mapped_{};
    std::array<std::unique_ptr<pool_memory>, slots> pools_;
};

void walk_and_leave_nothing(rank &self, unsigned seed, route direct)
{
    const leak_check nothing_left(self);
    link both(self);
    random_walk walk(both, seed, direct);
    for (int i = 0; i < 400 && !testing::Test::HasFailure(); ++i) {
        walk.step();
    }
}

TEST_P(vmm, follows_a_model_through_random_sequences)
{
    on_model().ranks(2).over_nic().zero_copy().run(
        [](rank &self) { walk_and_leave_nothing(self, 1, route::dmabuf); });
    on_model().ranks(2).zero_copy().run(
        [](rank &self) { walk_and_leave_nothing(self, 2, route::ipc); });
}

} // namespace
} // namespace rocm_dmabuf::test
