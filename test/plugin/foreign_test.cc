// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Memory that the application mapped from a dma-buf, which ROCr cannot export.

#include "sim/gem.h"
#include "support/job.h"
#include "support/leak_check.h"
#include "support/uct_link.h"

#include <list>
#include <map>

namespace rocm_dmabuf::test {
namespace {

job beside_peermem()
{
    return job().ranks(2).over_nic().machine({"--peermem=yes"});
}

// The simulator ends the run if peermem is given one of these buffers.
void expect_staged(link &both, const memory &mine)
{
    if (ucx_minor() >= 22) {
        both.transfer_all(mine, 0, mine.size(), route::staging);
    } else {
        EXPECT_EQ(mapping(both.ucp, mine).status(), UCS_ERR_IO_ERROR);
    }
    EXPECT_EQ(plugin_counter("registrations_peermem"), 0U);
}

TEST(gem_buffer, goes_by_the_dmabuf_that_it_was_mapped_from)
{
    beside_peermem().run([](rank &self) {
        const leak_check nothing_left(self);
        link both(self);
        const attached_memory mine(allocate_gem_buffer(4 * MiB).get(), 0);
        both.transfer_all(mine, 4097, 3 * MiB, route::dmabuf);
    });
}

TEST(gem_buffer, from_before_ucx_is_kept_from_peermem)
{
    beside_peermem()
        .logs("WARN .*no dma-buf was kept", 2)
        .may_log("cannot register|failed to register address")
        .run([](rank &self) {
            const attached_memory mine(allocate_gem_buffer(4 * MiB).get(), 0);
            link both(self);
            expect_staged(both, mine);
        });
}

TEST(gem_buffer, is_kept_from_a_nic_that_has_only_peermem)
{
    beside_peermem()
        .machine({"--machine=ubuntu-22.04"})
        .logs("reaches a NIC only through dma-buf", 2)
        .may_log("failed to register address")
        .run([](rank &self) {
            link both(self);
            expect_staged(
                both, attached_memory(allocate_gem_buffer(4 * MiB).get(), 0));
        });
}

TEST(gem_buffer, gets_no_second_try_through_peermem)
{
    beside_peermem()
        .ranks(1)
        .logs("cannot register.*peermem cannot stand in", 1)
        .may_log("failed to register address")
        .run([](rank &) {
            const context ucp;
            const attached_memory mine(allocate_gem_buffer(4 * MiB).get(), 0);
            inject_fault("reg-dmabuf");
            EXPECT_EQ(mapping(ucp, mine).status(), UCS_ERR_IO_ERROR);
        });
}

TEST(kept_descriptors, stay_within_their_bound_and_are_given_back)
{
    job().logs("no dma-buf was kept.*ulimit -n", 1).run([](rank &) {
        limit_descriptors(256);
        const domain md;
        const pool_memory lent(4 * MiB);
        const query_answer exported = md.query(lent.at(), 1);
        const size_t before = open_descriptors();
        std::list<attached_memory> mapped;
        for (size_t count = 1; count <= 40; ++count) {
            const memory &added = mapped.emplace_back(exported.fd.get(), 0);
            EXPECT_EQ(md.query(added.at(), 1).fd.valid(), count <= 32) << count;
        }
        EXPECT_EQ(open_descriptors(), before + 32);
        mapped.clear();
        EXPECT_EQ(open_descriptors(), before);
        EXPECT_TRUE(
            md.query(attached_memory(exported.fd.get(), 0).at(), 1).fd.valid());
    });
}

TEST(kept_descriptors, follow_the_references_to_an_imported_handle)
{
    job().runtime_model("rocm7").run([](rank &) {
        const domain md;
        const vmm_memory origin(2 * MiB);
        origin.fill(1);
        const size_t before = open_descriptors();
        {
            // The handle is released once it is mapped, and then taken again.
            const auto first = vmm_memory::reserve(2 * MiB);
            first->map_imported(0, 2 * MiB, origin.export_handle(0).get());
            hsa_amd_vmem_alloc_handle_t handle{};
            require(hsa_amd_vmem_retain_alloc_handle(&handle, first->at()),
                    "retain");
            first->unmap(0);
            const auto second = vmm_memory::reserve(2 * MiB);
            second->map_handle(0, 2 * MiB, handle);
            const query_answer answer = md.query(second->at(), 2 * MiB);
            ASSERT_TRUE(answer.fd.valid());
            EXPECT_TRUE(dmabuf_holds(answer.fd.get(), 0, 2 * MiB, 1));

            // What is mapped there next has a dma-buf of its own.
            second->unmap(0);
            second->map(0, 2 * MiB);
            second->fill(2);
            EXPECT_TRUE(dmabuf_holds(md.query(second->at(), 1).fd.get(), 0,
                                     2 * MiB, 2));
        }
        EXPECT_EQ(open_descriptors(), before);
    });
}

// ROCr keeps its record of an interop mapping after that is unmapped.
TEST(interop_mapping, leaves_its_address_fit_for_vmm_memory)
{
    beside_peermem().run([](rank &self) {
        link both(self);
        std::list<attached_memory> former;
        std::map<const char *, const char *> ends;
        while (former.size() < 16) {
            former.emplace_back(allocate_gem_buffer(4 * MiB).get(), 0);
            ends[former.back().at(4 * MiB)] = former.back().at();
        }
        former.clear();
        const auto is_in_their_place = [&](const memory &later) {
            const auto next = ends.lower_bound(later.at(later.size()));
            return next != ends.end() && next->second <= later.at();
        };
        std::list<vmm_memory> later;
        do {
            ASSERT_LT(later.size(), 64U) << "no address came round again";
            later.emplace_back(MiB);
        } while (!is_in_their_place(later.back()));
        both.transfer_all(later.back(), 0, MiB, route::dmabuf);
    });
}

// ROCr 1.21 has this variant, which only dlsym finds with older headers.
TEST(interop_mapping, with_a_size_hint_is_seen_too)
{
    using function =
        hsa_status_t(uint32_t, hsa_agent_t *, int, uint32_t, size_t, size_t *,
                     void **, size_t *, const void **);
    auto *const map = reinterpret_cast<function *>(
        dlsym(RTLD_DEFAULT, "hsa_amd_interop_map_buffer_with_size"));
    if (map == nullptr) {
        GTEST_SKIP() << "this ROCr has no such function";
    }
    job().machine({"--nics=1"}).run([&](rank &) {
        const context ucp;
        hsa_agent_t agent = gpu_agent(0);
        void *address = nullptr;
        size_t size = 0;
        require(map(1, &agent, allocate_gem_buffer(MiB).get(), 0, MiB, &size,
                    &address, nullptr, nullptr),
                "map for interop");
        EXPECT_EQ(mapping(ucp, address, size).type(), UCS_MEMORY_TYPE_ROCM);
        EXPECT_TRUE(domain().query(address, size).fd.valid());
    });
}

} // namespace
} // namespace rocm_dmabuf::test
