// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// A host bridge that the kernel does not trust, of which its files say nothing:
// dma-buf keeps a buffer in VRAM only for the NIC on the GPU's own PCI switch.

#include "support/job.h"
#include "support/ucp_link.h"

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 4 * MiB;
const char *const staging_warning = "staging .*(left|out of) VRAM";

job untrusted(const strings &more)
{
    return job()
        .ranks(2)
        .quick_start()
        .over_nic()
        .machine({"--host-bridge=untrusted"})
        .machine(more);
}

// Trials move their own buffers, which are small.
void expect_nothing_evicted()
{
    EXPECT_LT(process_counter("gpu.evicted_bytes"), size);
}

/// Before 1.22, UCX has one path for all memory.
void expect_routes(rank &self, route far)
{
    link both(self);
    both.transfer_all(pool_memory(size, 0), 0, size,
                      ucx_minor() >= 22 ? route::dmabuf : far);
    both.transfer_all(pool_memory(size, 1), 0, size, far);
    expect_nothing_evicted();
}

TEST(each_gpu, has_its_own_path_to_a_nic)
{
    untrusted({"--driver=dkms", "--peermem=yes"}).run([](rank &self) {
        expect_routes(self, route::peermem);
    });
    untrusted({}).logs(staging_warning, 2).run([](rank &self) {
        expect_routes(self, route::staging);
    });
}

TEST(each_gpu, is_tried_though_it_was_full_when_ucx_started)
{
    untrusted({"--vram=64M"})
        .view(gpu_view::own)
        .logs(staging_warning, 1)
        .run([](rank &self) {
            const pool_memory mine(size);
            mine.fill(1);
            std::vector<void *> rest;
            for (const size_t step : {2 * MiB, 4 * KiB}) {
                while (hsa_amd_memory_pool_allocate(
                           gpu_pool(0), step, HSA_AMD_MEMORY_POOL_PCIE_FLAG,
                           &rest.emplace_back()) == HSA_STATUS_SUCCESS) {
                }
            }
            link both(self);
            for (void *each : rest) {
                hsa_amd_memory_pool_free(each);
            }
            both.transfer_all(mine, 0, size, std::nullopt);
            EXPECT_EQ(plugin_counter("registrations_dmabuf") != 0,
                      self.index() == 0);
            expect_nothing_evicted();
        });
}

TEST(a_far_nic, moves_no_buffer_of_a_job_inside_one_node)
{
    job()
        .ranks(2)
        .quick_start()
        .over_nic()
        .env("UCX_TLS", "sm,self,rocm,rc_verbs,ud_verbs")
        .machine({"--host-bridge=untrusted", "--nics=2"})
        .logs(staging_warning, 2)
        .run([](rank &self) {
            link both(self);
            both.transfer_all(pool_memory(size, self.index()), 0, size,
                              route::ipc);
            expect_nothing_evicted();
        });
}

TEST(dmabuf_by_force, warns_of_the_gpu_whose_buffers_leave_vram)
{
    untrusted({})
        .env("UCX_ROCM_COPY_DMABUF", "yes")
        .logs("WARN .*0000:c2:00.0 left VRAM", 2)
        .run([](rank &self) {
            link(self).transfer_all(pool_memory(size, 1), 0, size,
                                    route::dmabuf);
        });
}

TEST(trials, cost_a_rank_two_registrations_for_each_nic_at_most)
{
    job()
        .quick_start()
        .over_nic()
        .machine({"--gpus=8", "--nics=8"})
        .run([](rank &) {
            const pool_memory mine(size, 3);
            const uint64_t exports = process_counter("gpu.exports");
            const context ucp;
            EXPECT_EQ(process_counter("nic.registrations.dmabuf"), 8U);
            EXPECT_EQ(process_counter("gpu.exports") - exports, 8U);
            EXPECT_EQ(mapping(ucp, mine).status(), UCS_OK);
            EXPECT_LE(process_counter("nic.registrations.dmabuf") -
                          plugin_counter("registrations_dmabuf"),
                      2 * 8U);
        });
}

} // namespace
} // namespace rocm_dmabuf::test
