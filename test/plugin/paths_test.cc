// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The choice of path to the NIC, and the fallbacks, with UCX's own IB module.

#include "support/hardship.h"
#include "support/job.h"
#include "support/uct_link.h"

#include <algorithm>

namespace rocm_dmabuf::test {
namespace {

const char *const staging_warning =
    "staging GPU memory through the host.*no dma-buf because.*no peermem "
    "because";

job nic_pair(const strings &machine)
{
    return job().ranks(2).over_nic().machine(machine);
}

std::string yes_no(bool value)
{
    return value ? "yes" : "no";
}

// The knob, the NIC's dma-buf support, peermem, and the kernel.
using cell = std::tuple<std::string, bool, bool, std::string>;

class choice : public testing::TestWithParam<cell> {};

INSTANTIATE_TEST_SUITE_P(
    of_path, choice,
    testing::Combine(testing::Values("try", "yes", "no"), testing::Bool(),
                     testing::Bool(),
                     testing::Values("current", "linux-7.2", "container",
                                     "no-p2pdma")),
    [](const testing::TestParamInfo<cell> &info) {
        std::string name = std::get<0>(info.param) + "_dmabuf_" +
                           yes_no(std::get<1>(info.param)) + "_peermem_" +
                           yes_no(std::get<2>(info.param)) + "_" +
                           std::get<3>(info.param);
        std::replace_if(
            name.begin(), name.end(),
            [](char c) { return c == '-' || c == '.'; }, '_');
        return name;
    });

TEST_P(choice, takes_the_best_path_and_says_so)
{
    const auto &[knob, nic_dmabuf, peermem, kernel] = GetParam();
    const bool leaves_vram = kernel == "no-p2pdma";
    const bool dmabuf =
        nic_dmabuf && (knob == "yes" || (knob == "try" && !leaves_vram));
    const route fallback = peermem ? route::peermem : route::staging;
    const route expected = dmabuf ? route::dmabuf : fallback;
    const std::string name =
        dmabuf ? "dma-buf" : testing::PrintToString(expected);
    nic_pair({"--gpus=1", "--machine=" + kernel,
              "--nic-dmabuf=" + yes_no(nic_dmabuf),
              "--peermem=" + yes_no(peermem)})
        .quick_start()
        .env("UCX_ROCM_COPY_DMABUF", knob)
        .env("UCX_LOG_LEVEL", "info")
        .logs("INFO .*sim0 reaches GPU memory through " + name + ": .", 2)
        .logs(staging_warning, expected == route::staging ? 2 : 0)
        .logs("WARN .*using dma-buf because.*CONFIG_PCI_P2PDMA",
              dmabuf && leaves_vram ? 2 : 0)
        .run([&](rank &self) {
            link both(self);
            const fragment_memory mine(MiB / 2);
            both.transfer_all(mine, 100, MiB / 2 - 200, expected);
            EXPECT_EQ(machine_counter("gpu.exports") != 0, knob != "no");
        });
}

void transfer_by(rank &self, route expected)
{
    link both(self);
    const pool_memory mine(3 * MiB);
    both.transfer_all(mine, 1, 3 * MiB - 2, expected);
}

TEST(peermem, is_found_by_trial_where_sysfs_is_silent)
{
    nic_pair({"--machine=old-peermem", "--peermem-sysfs=none"})
        .run([](rank &self) { transfer_by(self, route::peermem); });
}

TEST(peermem, stands_in_for_a_runtime_that_cannot_export)
{
    nic_pair({"--kfd-version=1.11", "--peermem=yes"}).run([](rank &self) {
        transfer_by(self, route::peermem);
    });
}

TEST(staging, carries_every_size_with_a_small_bar)
{
    nic_pair({"--machine=neither", "--bar=small"})
        .logs(staging_warning, 2)
        .run([](rank &self) {
            link both(self);
            const pool_memory mine(5 * MiB);
            for (const size_t size : {size_t{1}, 9 * KiB, 5 * MiB - 7}) {
                both.transfer_all(mine, 7, size, route::staging);
            }
        });
}

// The completion of a staging copy is all that can wake these ranks.
TEST(staging, wakes_sleeping_workers)
{
    nic_pair({"--machine=neither", "--bar=small", "--completion=late:3"})
        .logs(staging_warning, 2)
        .run([](rank &self) {
            link_options sleeping;
            sleeping.wakeup = true;
            link both(self, sleeping);
            const pool_memory mine(4 * MiB);
            for (int round = 0; round < 5; ++round) {
                both.transfer(operation::tag, mine, 0, 4 * MiB, route::staging);
            }
        });
}

TEST(staging, is_silent_in_a_job_without_gpu_memory)
{
    nic_pair({"--machine=neither"}).run([](rank &self) {
        link both(self);
        both.transfer_all(host_memory(MiB), 0, MiB, route::host);
    });
}

TEST(staging, is_silent_when_the_user_asked_for_it)
{
    job()
        .ranks(2)
        .over_nic()
        .env("UCX_IB_GPU_DIRECT_RDMA", "no")
        .run([](rank &self) { transfer_by(self, route::staging); });
}

TEST(knob, yes_fails_if_the_runtime_cannot_export)
{
    job()
        .machine({"--kfd-version=1.11"})
        .env("UCX_ROCM_COPY_DMABUF", "yes")
        .logs("UCX_ROCM_COPY_DMABUF=yes, but ROCr cannot export", 1)
        .run([](rank &) { EXPECT_EQ(domain().status(), UCS_ERR_UNSUPPORTED); });
}

TEST(knob, a_bad_value_is_reported_once_and_means_try)
{
    job()
        .ranks(2)
        .over_nic()
        .env("UCX_ROCM_COPY_DMABUF", "sometimes")
        .logs("must be try, yes or no, not 'sometimes'", 2)
        .run([](rank &self) { transfer_by(self, route::dmabuf); });
}

TEST(evidence, is_not_gathered_without_a_nic)
{
    job().machine({"--nics=0", "--machine=container"}).run([](rank &) {
        const context ucp;
        const pool_memory buffer(MiB);
        EXPECT_EQ(mapping(ucp, buffer).type(), UCS_MEMORY_TYPE_ROCM);
        EXPECT_EQ(machine_counter("files.kallsyms_opens"), 0U);
        EXPECT_EQ(machine_counter("gpu.exports"), 1U) << "at its allocation";
        EXPECT_TRUE(domain().query(buffer.at(), MiB).fd.valid());
    });
}

// GPU 2 is equally far from both.
TEST(two_nics, each_get_their_own_path)
{
    nic_pair(
        {"--gpus=3", "--nics=2", "--nic-dmabuf=yes,no", "--peermem=no,yes"})
        .view(gpu_view::all)
        .run([](rank &self) {
            link both(self);
            const pool_memory mine(8 * MiB, 2);
            both.transfer(operation::tag, mine, 0, 8 * MiB, std::nullopt);
            const uint64_t first = machine_counter("nic0.bytes.dmabuf");
            const uint64_t second = machine_counter("nic1.bytes.peermem");
            EXPECT_GT(first, 0U);
            EXPECT_GT(second, 0U);
            EXPECT_EQ(first + second, 16 * MiB);
        });
}

TEST(two_nics, one_without_a_path_does_not_hold_the_other_back)
{
    nic_pair({"--nics=2", "--nic-dmabuf=no,yes"})
        .logs(staging_warning, 2)
        .run([](rank &self) { transfer_by(self, route::dmabuf); });
}

TEST(failed_export, falls_back_to_peermem_and_is_forgotten)
{
    nic_pair({"--peermem=yes"})
        .logs("falls back.*cannot export", 2)
        .run([](rank &self) {
            link both(self);
            const pool_memory unlucky(4 * MiB);
            inject_fault("export:errno=ENOMEM");
            both.transfer_all(unlucky, 0, 4 * MiB, route::peermem);
            EXPECT_GT(plugin_counter("fallbacks_export_failed"), 0U);
            clear_faults();
            both.transfer_all(pool_memory(4 * MiB), 0, 4 * MiB, route::dmabuf);
        });
}

TEST(failed_export, falls_back_to_staging_and_is_forgotten)
{
    if (ucx_minor() < 22) {
        GTEST_SKIP() << "UCX can stage a single buffer from 1.22 on";
    }
    nic_pair({"--peermem=no"})
        .logs("falls back.*cannot export", 2)
        .run([](rank &self) {
            link both(self);
            const pool_memory unlucky(MiB);
            inject_fault("export:errno=ENOMEM");
            both.transfer_all(unlucky, 0, MiB, route::staging);
            clear_faults();
            both.transfer(operation::tag, unlucky, 0, 4 * KiB, std::nullopt);
            both.transfer_all(unlucky, 0, MiB, route::dmabuf);
        });
}

TEST(no_descriptors, is_named_and_does_not_stop_a_registration)
{
    job()
        .over_nic()
        .logs("Too many open files .EMFILE; raise ulimit -n.", 1)
        .run([](rank &) {
            const context ucp;
            const pool_memory known(4 * MiB);
            const pool_memory exported(4 * MiB);
            const pool_memory fresh(4 * MiB);
            EXPECT_EQ(mapping(ucp, known.at(), KiB).status(), UCS_OK);
            EXPECT_TRUE(domain().query(exported.at(), 1).fd.valid());
            {
                const no_descriptors shortage;
                EXPECT_EQ(mapping(ucp, exported.at(MiB), KiB).status(), UCS_OK);
                EXPECT_EQ(plugin_counter("registrations_dmabuf"), 2U);
                EXPECT_EQ(mapping(ucp, fresh.at(), KiB).status(), UCS_OK);
                EXPECT_GT(plugin_counter("fallbacks_no_descriptors"), 0U);
            }
            // A UCX that cannot stage one range has registered its start too.
            EXPECT_EQ(mapping(ucp, fresh).status(), UCS_OK);
            EXPECT_EQ(plugin_counter("registrations_dmabuf"),
                      ucx_minor() < 22 ? 4U : 3U);
        });
}

TEST(no_descriptors, are_held_for_thousands_of_registrations)
{
    job().over_nic().run([](rank &) {
        const context ucp;
        const vmm_memory pieces(2000 * (8 * KiB), 2000);
        const size_t before = open_descriptors();
        limit_descriptors(before + 8);
        std::vector<std::unique_ptr<mapping>> mappings;
        for (size_t offset = 0; offset < pieces.size(); offset += 8 * KiB) {
            mappings.push_back(
                std::make_unique<mapping>(ucp, pieces.at(offset), 8 * KiB));
        }
        EXPECT_EQ(plugin_counter("registrations_dmabuf"), 2000U);
        EXPECT_EQ(open_descriptors(), before);
    });
}

TEST(refusal_by_the_nic, gets_a_second_try_through_peermem)
{
    nic_pair({"--peermem=yes", "--peermem-sysfs=none"})
        .logs("falls back to peermem: the NIC refused.*Invalid argument", 2)
        .run([](rank &self) {
            link both(self);
            // Before UCX 1.22, a trial with a smaller buffer comes first.
            inject_fault("reg-dmabuf:errno=EINVAL:count=1:min-size=4M");
            const pool_memory unlucky(4 * MiB);
            both.transfer(operation::put, unlucky, 0, 4 * MiB, route::peermem);
            EXPECT_EQ(plugin_counter("fallbacks_nic_refused"), 1U);
            both.transfer_all(pool_memory(4 * MiB), 0, 4 * MiB, route::dmabuf);
        });
}

TEST(refusal_by_the_nic, of_what_peermem_has_pinned_is_no_cause_for_a_warning)
{
    nic_pair(
        {"--driver=dkms", "--peermem=yes", "--nics=2", "--nic-dmabuf=yes,no"})
        .ranks(1)
        .run([](rank &) {
            const context ucp;
            const fragment_memory first(64 * KiB);
            const mapping pinned(ucp, first);
            const pool_memory in_the_same_block(64 * KiB);
            const mapping second(ucp, in_the_same_block);
            EXPECT_EQ(second.status(), UCS_OK);
            EXPECT_EQ(plugin_counter("registrations_dmabuf"), 1U);
            EXPECT_EQ(plugin_counter("registrations_peermem"), 3U);
        });
}

TEST(refusal_by_the_nic, is_a_clean_error_without_peermem)
{
    nic_pair({})
        .logs("sim0: cannot register.*the NIC refused.*Invalid argument.*"
              "peermem cannot stand in",
              200)
        .may_log("failed to register address")
        .run([](rank &self) {
            link both(self);
            inject_fault("reg-dmabuf:errno=EINVAL:min-size=2G");
            const pool_memory large(3600 * MiB);
            const size_t before = open_descriptors();
            for (size_t i = 0; i < 100; ++i) {
                const pool_memory fresh(3 * GiB);
                ASSERT_EQ(mapping(both.ucp, fresh).status(), UCS_ERR_IO_ERROR);
            }
            EXPECT_EQ(open_descriptors(), before);
            EXPECT_EQ(machine_counter("nic.registrations.peermem"), 0U);
            both.transfer_all(large, 3 * GiB, MiB, route::dmabuf);
        });
}

TEST(counters, are_logged_at_debug_level_on_close)
{
    job()
        .over_nic()
        .env("UCX_LOG_LEVEL", "debug")
        .logs("DEBUG +rocm_dmabuf: registrations_dmabuf: 1$", 1)
        .logs("DEBUG +rocm_dmabuf: staged_bytes: 0$", 1)
        .run([](rank &) {
            const context ucp;
            EXPECT_EQ(mapping(ucp, pool_memory(MiB)).status(), UCS_OK);
        });
}

} // namespace
} // namespace rocm_dmabuf::test
