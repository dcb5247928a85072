// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The kernels that sites have, on which dma-buf may move VRAM or count it
// twice.

#include "path/fake_root.h"
#include "support/job.h"
#include "support/ucp_link.h"

#include <algorithm>

namespace rocm_dmabuf::test {
namespace {

const char *const staging_warning =
    "WARN .*staging GPU memory through the host";
const char *const double_count_warning =
    "counts? pinned VRAM twice.*only [0-9.]+ GiB of a GPU's [0-9.]+ "
    "GiB.*"
    "Linux 7.4";
const char *const vmm_warning = "reaches a NIC only through dma-buf";

struct site {
    std::string name;
    route of_pool;
    route of_vmm;
};

void PrintTo(const site &value, std::ostream *stream)
{
    *stream << value.name;
}

class named_machine : public testing::TestWithParam<site> {
protected:
    static job pair()
    {
        return job().ranks(2).quick_start().machine(
            {"--machine=" + GetParam().name});
    }
};

INSTANTIATE_TEST_SUITE_P(
    every, named_machine,
    testing::Values(site{"ubuntu-22.04", route::peermem, route::staging},
                    site{"debian-13", route::staging, route::staging},
                    site{"ubuntu-24.04-ionic", route::peermem, route::dmabuf},
                    site{"rhel-9-broadcom", route::staging, route::staging},
                    site{"mi300a", route::dmabuf, route::dmabuf},
                    site{"container-no-p2pdma", route::staging,
                         route::staging}),
    [](const auto &info) {
        std::string name = info.param.name;
        std::replace_if(
            name.begin(), name.end(),
            [](char c) { return c == '-' || c == '.'; }, '_');
        return name;
    });

TEST_P(named_machine, evicts_no_buffer_across_the_nic)
{
    const site &at = GetParam();
    const bool beside_peermem = at.of_pool == route::peermem;
    const bool vmm_staged = beside_peermem && at.of_vmm == route::staging;
    const bool vmm_refused = vmm_staged && ucx_minor() < 22;
    pair()
        .over_nic()
        .logs(staging_warning, at.of_pool == route::staging ? 2 : 0)
        .logs(vmm_warning, vmm_staged ? 2 : 0)
        .logs(double_count_warning, beside_peermem && !vmm_staged ? 2 : 0)
        .may_log(vmm_refused ? "failed to register address" : "^$")
        .run([&](rank &self) {
            const fragment_memory early(MiB / 2, self.index());
            link both(self);
            // Each trial's scratch buffer is smaller than any of the program's.
            const uint64_t by_trials = process_counter("gpu.evicted_bytes");
            EXPECT_LT(by_trials, 2 * MiB);

            both.transfer_all(early, 1, MiB / 4, at.of_pool);
            both.transfer_all(pool_memory(4 * MiB, self.index()), 0, 4 * MiB,
                              at.of_pool);
            const vmm_memory mapped(4 * MiB, 1, self.index());
            if (vmm_refused) {
                EXPECT_EQ(mapping(both.ucp, mapped).status(), UCS_ERR_IO_ERROR);
            } else {
                both.transfer_all(mapped, 0, 4 * MiB, at.of_vmm);
            }
            EXPECT_EQ(process_counter("gpu.evicted_bytes"), by_trials);
        });
}

TEST_P(named_machine, evicts_no_buffer_inside_a_node)
{
    for (const gpu_view view : all_views) {
        pair().view(view).prefer({"--nics=0"}).run([](rank &self) {
            link both(self);
            const int gpu = self.index() % gpu_count();
            both.transfer_all(pool_memory(4 * MiB, gpu), 0, 4 * MiB,
                              route::ipc);
            both.transfer_all(vmm_memory(4 * MiB, 2, gpu), 0, 4 * MiB,
                              route::ipc);
            EXPECT_EQ(machine_counter("gpu.evicted_bytes"), 0U);
        });
    }
}

/// Registers 60% of a GPU's VRAM, and then tries to allocate another 35%.
void register_a_cache(strings machine, route expected, bool rest_is_usable)
{
    machine.emplace_back("--vram=2000M");
    job pair = job().ranks(2).over_nic().machine(machine);
    // An older UCX has the second NIC tried once the first has used up VRAM.
    if (ucx_minor() < 22) {
        pair.may_log("sim1: .* told nothing: cannot allocate");
    }
    pair.logs(double_count_warning, rest_is_usable ? 0 : 2)
        .logs("only 1.0 GiB of a GPU's 2.0 GiB", rest_is_usable ? 0 : 2)
        .run([&](rank &self) {
            link both(self);
            const pool_memory cache(1200 * MiB, self.index());
            // ROCr needs VRAM for its queues at the first copy.
            cache.fill(0, KiB, 1);
            const mapping registered(both.ucp, cache);
            both.transfer_all(cache, GiB, 4 * MiB, expected);
            void *rest = nullptr;
            EXPECT_EQ(hsa_amd_memory_pool_allocate(gpu_pool(self.index()),
                                                   700 * MiB, 0,
                                                   &rest) == HSA_STATUS_SUCCESS,
                      rest_is_usable);
        });
}

TEST(double_count, is_avoided_where_peermem_has_none)
{
    register_a_cache({"--machine=ubuntu-24.04-ionic"}, route::peermem, true);
}

TEST(double_count, is_announced_once_where_it_cannot_be_avoided)
{
    register_a_cache({"--machine=ubuntu-24.04-ionic", "--peermem=no"},
                     route::dmabuf, false);
    register_a_cache({"--machine=ubuntu-24.04-ionic", "--amdgpu=6.18.4"},
                     route::dmabuf, false);
    register_a_cache({"--machine=ubuntu-22.04", "--amdgpu=6.18.4"},
                     route::peermem, false);
    register_a_cache({"--nics=2", "--nic-driver=bnxt_en"}, route::dmabuf,
                     false);
}

TEST(double_count, is_not_announced_where_there_is_none)
{
    register_a_cache({"--kernel-release=7.4.0", "--nic-driver=bnxt_en"},
                     route::dmabuf, true);
    register_a_cache({"--machine=mi300a", "--nic-driver=bnxt_en"},
                     route::dmabuf, true);
}

/// One process, so that no other disturbs the figures for the whole GPU.
void expect_path(const strings &machine, const std::string &path,
                 const std::string &reason)
{
    job()
        .over_nic()
        .quick_start()
        .machine(machine)
        .env("UCX_LOG_LEVEL", "info")
        .logs("INFO .*sim0 reaches GPU memory through " + path + ": .*" +
                  reason,
              1)
        .logs(staging_warning, path == "staging" ? 1 : 0)
        .logs("WARN .*may have left VRAM",
              path == "dma-buf" && reason == "unknown" ? 1 : 0)
        .may_log(double_count_warning)
        .run([&](rank &) {
            const pool_memory buffer(4 * MiB);
            const context ucp;
            EXPECT_EQ(mapping(ucp, buffer).status(), UCS_OK);
            EXPECT_EQ(plugin_counter("registrations_dmabuf"),
                      path == "dma-buf" ? 1U : 0U);
            EXPECT_EQ(plugin_counter("registrations_peermem"),
                      path == "peermem" ? 1U : 0U);
        });
}

TEST(trial, outranks_the_kernels_options)
{
    expect_path({"--machine=ubuntu-22.04", "--p2pdma=yes", "--amdgpu=7.2.0"},
                "dma-buf", "stayed in VRAM");
    expect_path({"--machine=rhel-9-broadcom", "--amdgpu=6.15"}, "dma-buf",
                "stayed in VRAM");
}

TEST(trial, reads_sysfs_where_fdinfo_is_silent)
{
    expect_path({"--machine=container", "--fdinfo=no"}, "dma-buf",
                "stayed in VRAM.*sysfs");
    expect_path({"--machine=container-no-p2pdma", "--fdinfo=no"}, "staging",
                "left VRAM.*sysfs");
}

TEST(trial, is_made_where_the_files_say_yes_too)
{
    expect_path({}, "dma-buf", "stayed in VRAM, by fdinfo");
}

TEST(trial, without_usable_figures_leaves_a_pinning_nic_to_peermem)
{
    const strings pinning{"--machine=rhel-9-broadcom", "--amdgpu=6.15",
                          "--gpus=1", "--fdinfo=no"};
    for (const char *figure : {"", "many\n", "4096\n"}) {
        const fake_root root;
        root.write("/sys/bus/pci/devices/0000:c1:00.0/mem_info_vram_used",
                   figure);
        strings machine = pinning;
        machine.push_back("--root=" + root.path());
        expect_path(machine, "dma-buf", "unknown");
        machine.emplace_back("--peermem=yes");
        expect_path(machine, "peermem", "unknown");
    }
}

} // namespace
} // namespace rocm_dmabuf::test
