// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Peers either work through rocm_ipc or are unreachable to it.

#include "share/ipc_pair.h"
#include "support/job.h"
#include "support/namespaces.h"
#include "support/sanitizer.h"

#include <sched.h>
#include <sys/prctl.h>
#include <ucs/sys/uid.h>

#include <array>

namespace rocm_dmabuf::test {
namespace {

void transfer_by(rank &self, route expected)
{
    link both(self);
    both.transfer_all(pool_memory(4 * MiB), 1, 3 * MiB, expected);
}

void with_masks(job settings, const char *variable,
                std::array<const char *, 2> masks, route expected)
{
    settings.ranks(2).view(gpu_view::all).run([&](rank &self) {
        setenv(variable, masks[self.index()], 1);
        transfer_by(self, expected);
    });
}

TEST(masks, need_not_agree)
{
    const job machine = job().machine({"--gpus=3"});
    for (const char *variable :
         {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"}) {
        with_masks(machine, variable, {"0", "2"}, route::ipc);
        with_masks(machine, variable, {"0,1,2", "2,1,0"}, route::ipc);
        with_masks(machine, variable, {"GPU-0000000000005102", "0,1"},
                   route::ipc);
    }
    with_masks(machine, "HIP_VISIBLE_DEVICES", {"", "1"}, route::ipc);
}

TEST(old_driver, without_vmm_shares_all_the_same)
{
    job().ranks(2).machine({"--kfd-version=1.12"}).run([](rank &self) {
        transfer_by(self, route::ipc);
    });
}

const char *const unlinked_warning =
    "WARN .*rocm_ipc is not used.*cannot map.*in VRAM.*ROCR_VISIBLE_DEVICES";

// Only a VMM import could join these, by moving the buffer to host memory.
TEST(unlinked_gpus, are_unreachable_when_hidden_from_each_other)
{
    for (const char *cause :
         {"--bar=small", "--machine=debian-13", "--host-bridge=untrusted"}) {
        job()
            .ranks(2)
            .view(gpu_view::own)
            .machine({"--link=pcie", "--nics=0", cause})
            .logs(unlinked_warning, 2)
            .run([](rank &self) {
                transfer_by(self, route::staging);
                EXPECT_EQ(machine_counter("gpu.evicted_bytes"), 0U);
            });
    }
    const job machine = job().machine({"--link=pcie", "--bar=small"});
    with_masks(machine, "ROCR_VISIBLE_DEVICES", {"1", "1"}, route::ipc);
    // Only one of these two can reach all of the other's GPUs.
    for (const int sees_both : {0, 1}) {
        job(machine).ranks(2).logs(unlinked_warning, 1).run([&](rank &self) {
            setenv("ROCR_VISIBLE_DEVICES",
                   self.index() == sees_both ? "0,1" : "1", 1);
            link both(self);
            const pool_memory mine(4 * MiB);
            both.transfer_all(mine, 1, 3 * MiB, std::nullopt);
            // Before UCX 1.18, rank 1 does not use the lane that only it has.
            EXPECT_EQ(plugin_counter("ipc_bytes") != 0,
                      self.index() == sees_both &&
                          (sees_both == 0 || ucx_minor() >= 18));
            EXPECT_EQ(machine_counter("gpu.evicted_bytes"), 0U);
        });
    }
}

TEST(unlinked_gpus, are_not_mentioned_to_a_job_without_gpu_memory)
{
    job()
        .ranks(2)
        .view(gpu_view::own)
        .machine({"--link=pcie", "--bar=small"})
        .run([](rank &self) {
            link both(self);
            both.transfer_all(host_memory(MiB), 0, MiB, route::host);
        });
}

TEST(gpus_on_pcie, share_in_vram_where_kfd_links_them)
{
    for (const char *machine :
         {"--machine=current", "--machine=ubuntu-22.04"}) {
        job()
            .ranks(2)
            .view(gpu_view::own)
            .machine({"--link=pcie", "--nics=0", machine})
            .run([](rank &self) {
                transfer_by(self, route::ipc);
                EXPECT_EQ(machine_counter("gpu.evicted_bytes"), 0U);
            });
    }
}

TEST(unlinked_gpus, work_through_the_host_when_both_are_visible)
{
    job()
        .ranks(2)
        .view(gpu_view::all)
        .machine({"--link=pcie", "--bar=small"})
        .run([](rank &self) {
            link both(self);
            both.transfer_all(pool_memory(4 * MiB, self.index()), 1, 3 * MiB,
                              std::nullopt);
            EXPECT_EQ(plugin_counter("staged_bytes"),
                      plugin_counter("ipc_bytes"));
            // Rank 0 starts the put and the get; UCP chooses who moves the
            // message.
            EXPECT_GE(plugin_counter("ipc_bytes"),
                      self.index() == 0 ? 6 * MiB : 0);
        });
}

/// Rank 1 becomes a stranger of some sort; both then try to read the other.
void expect_reachable(bool reachable,
                      const std::function<void(rank &)> &estrange)
{
    job()
        .ranks(2)
        .prefer({"--nics=0"})
        .logs("WARN .*rocm_ipc is not used.*Run both as one user",
              reachable ? 0 : 2)
        .run([&](rank &self) {
            // It cannot stop a stranger's threads, which it finds through
            // /proc.
            turn_leak_sanitizer_off();
            estrange(self);
            ipc_side side(self);
            side.publish(self.other());
            const std::string address = self.receive(self.other());
            ASSERT_EQ(side.ipc.reaches(address), reachable);
            const pool_memory lent(4 * MiB);
            side.counters.describe(lent.at());
            if (reachable) {
                side.ipc.connect(address);
                const pool_memory mine(4 * MiB);
                lent.fill(self.index());
                const auto registered = side.offer(lent, self.other());
                EXPECT_EQ(side.get(mine, remote_buffer(side.sharing, self,
                                                       self.other())),
                          UCS_OK);
                EXPECT_TRUE(mine.holds(self.other()));
                self.barrier();
            }
            self.barrier();
        });
}

TEST(namespaces, of_processes_do_not_matter_even_with_equal_ids)
{
    expect_reachable(true, [](rank &) {
        enter_namespaces(CLONE_NEWPID);
        EXPECT_EQ(getpid(), 1);
    });
}

TEST(namespaces, of_users_do_not_matter_if_the_user_is_the_same)
{
    expect_reachable(true, [](rank &self) {
        if (self.index() == 1) {
            enter_namespaces(0);
        }
    });
}

// There every user has one id, so a stranger would look like ourselves.
TEST(namespaces, that_map_no_user_are_unreachable)
{
    expect_reachable(false, [](rank &) { enter_namespaces(0, false); });
}

TEST(another_user, is_unreachable)
{
    expect_reachable(false, [](rank &self) {
        // While the plugin's file is still readable.
        find_component("self");
        if (self.index() == 1 && setuid(12345) != 0) {
            skip_job("only root can become another user");
        }
    });
}

TEST(ptrace_rights, are_not_needed)
{
    expect_reachable(true, [](rank &) {
        enter_namespaces(0);
        prctl(PR_SET_DUMPABLE, 0);
    });
}

TEST(another_implementation, is_unreachable_and_not_misread)
{
    job().run([](rank &self) {
        const ipc_side side(self);
        const transport second(side.sharing, "rocm_ipc");
        std::string address = second.address();
        EXPECT_TRUE(side.ipc.reaches(address));
        EXPECT_FALSE(side.ipc.reaches(side.ipc.address()));

        // UCX's own rocm_ipc has the system id, then a process id.
        const uint64_t system = ucs_get_system_id();
        EXPECT_NE(std::memcmp(address.data(), &system, sizeof(system)), 0);
        std::memcpy(address.data(), &system, sizeof(system));
        EXPECT_FALSE(side.ipc.reaches(address.substr(0, 8 + sizeof(pid_t))));

        std::string next_version = second.address();
        next_version[0] ^= 3;
        EXPECT_FALSE(side.ipc.reaches(next_version));
    });
}

void exchange_with_the_in_tree_module(rank &self, bool directly)
{
    // The setting is read when UCX loads the module.
    if (self.index() == 1) {
        setenv("UCX_ROCM_DMABUF_ENABLE", "no", 1);
    }
    link both(self);
    const pool_memory mine(4 * MiB);
    both.transfer_all(mine, 0, 4 * MiB, std::nullopt);
    const uint64_t before = machine_counter("gpu.bytes.d2d");
    self.barrier();
    both.transfer(operation::tag, mine, 0, 4 * MiB, std::nullopt);
    EXPECT_EQ(machine_counter("gpu.bytes.d2d") - before,
              directly ? 4 * MiB : 0);
}

TEST(another_implementation, is_used_only_if_the_setting_leaves_it_in_place)
{
    const job pair = job()
                         .on_ucx_with_module()
                         .ranks(2)
                         .machine({"--driver=dkms"})
                         .env("UCX_WARN_UNUSED_ENV_VARS", "n");
    job(pair)
        .logs("WARN .*UCX's own rocm_ipc.*UCX_ROCM_DMABUF_IPC=n", 1)
        .run([](rank &self) { exchange_with_the_in_tree_module(self, false); });
    job(pair).env("UCX_ROCM_DMABUF_IPC", "n").run([](rank &self) {
        exchange_with_the_in_tree_module(self, true);
    });
}

TEST(own_rocm_ipc, can_be_left_out)
{
    job()
        .ranks(2)
        .prefer({"--driver=dkms"})
        .env("UCX_ROCM_DMABUF_IPC", "n")
        .run([](rank &self) {
            link both(self);
            both.transfer_all(pool_memory(4 * MiB), 0, 4 * MiB, std::nullopt);
            EXPECT_EQ(plugin_counter("ipc_bytes"), 0U);
            EXPECT_EQ(find_component("rocm_dmabuf_ipc"), nullptr);
            EXPECT_EQ(find_component("rocm_ipc") != nullptr,
                      has_in_tree_module());
        });
}

} // namespace
} // namespace rocm_dmabuf::test
