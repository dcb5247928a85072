// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// ROCr is the application's: it chooses the copy, and when that starts.

#include "support/job.h"
#include "support/job_folder.h"
#include "support/other_ucx.h"
#include "support/staged_bytes.h"
#include "support/uct_link.h"
#include "util/shared_library.h"

#include <sys/wait.h>

#include <algorithm>

namespace rocm_dmabuf::test {
namespace {

namespace fs = std::filesystem;

constexpr size_t size = 4 * MiB;

bool rocr_is_running()
{
    uint16_t version = 0;
    return hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &version) ==
           HSA_STATUS_SUCCESS;
}

size_t threads_of_the_plugin()
{
    const fs::directory_iterator threads("/proc/self/task");
    return std::count_if(
        begin(threads), end(threads), [](const fs::path &each) {
            return content_of(each / "comm").rfind("rocm_", 0) == 0;
        });
}

job pair()
{
    return job().ranks(2).view(gpu_view::all).quick_start();
}

TEST(a_job_without_gpu_memory, starts_neither_rocr_nor_a_thread)
{
    for (job each : {pair(), pair().over_nic()}) {
        each.run([](rank &self) {
            link both(self);
            for (const size_t length : {size_t{8}, size}) {
                both.transfer_all(host_memory(size), 0, length, route::host);
            }
            EXPECT_FALSE(rocr_is_running());
            EXPECT_EQ(threads_of_the_plugin(), 0U);
        });
    }
}

TEST(a_rank_without_gpu_memory, starts_no_rocr_for_a_peers_messages)
{
    for (const int without : {0, 1}) {
        pair().run([&](rank &self) {
            link both(self);
            if (self.index() == without) {
                both.transfer(operation::tag, host_memory(size), 0, size,
                              std::nullopt);
                EXPECT_FALSE(rocr_is_running());
                EXPECT_EQ(plugin_counter("ipc_imports"), 0U);
            } else {
                both.transfer(operation::tag, pool_memory(size), 0, size,
                              std::nullopt);
                EXPECT_TRUE(
                    is_staged_once(plugin_counter("staged_bytes"), size));
            }
            // The same endpoint takes rocm_ipc once both have some.
            both.transfer_all(pool_memory(size), 0, size, route::ipc);
        });
    }
}

void read_with_an_early_key(rank &self, bool into_gpu)
{
    link both(self);
    if (self.index() == 1) {
        const pool_memory lent(size);
        lent.fill(1);
        const mapping mapped(both.ucp, lent);
        self.send(0, mapped.pack());
        self.barrier();
        return;
    }
    const remote_region theirs(both.ep(), self.receive(1));
    EXPECT_FALSE(rocr_is_running());
    std::unique_ptr<memory> mine = std::make_unique<host_memory>(size);
    if (into_gpu) {
        mine = std::make_unique<pool_memory>(size);
    }
    for (const size_t length : {size_t{8}, size}) {
        EXPECT_EQ(both.local.wait(theirs.get(mine->at(), length)), UCS_OK);
        EXPECT_TRUE(mine->holds(0, length, 1));
    }
    EXPECT_GE(plugin_counter("ipc_bytes"), size);
    self.barrier();
}

TEST(a_key, that_comes_before_rocr_starts_nothing_and_takes_rocm_ipc)
{
    std::vector<job> jobs{pair(), pair().over_tcp()};
    for (const std::string &prefix : other_ucx_prefixes()) {
        jobs.push_back(pair()
                           .preload_plugin()
                           .env("LD_LIBRARY_PATH", prefix + "/lib")
                           .may_log("UCP API version is incompatible"));
    }
    for (const job &each : jobs) {
        for (const bool into_gpu : {false, true}) {
            job(each).run(
                [&](rank &self) { read_with_an_early_key(self, into_gpu); });
        }
    }
}

TEST(ucx, starts_rocr_when_it_is_asked_for_gpu_memory)
{
    job().quick_start().run([](rank &) {
        const context ucp;
        EXPECT_FALSE(rocr_is_running());
        EXPECT_EQ(gpu_of_new_memory(ucp), 0);
    });
}

// Diverting it would have UCM pause for other threads. profiler_test.cc shows
// that the hooks outlast the call all the same.
TEST(ucx, hooks_rocr_without_diverting_hsa_init)
{
    job().quick_start().run([](rank &) {
        const auto *code =
            static_cast<const char *>(shared_library::next().find("hsa_init"));
        const std::string before(code, 16);
        const pool_memory earlier(size);
        const context ucp;
        EXPECT_EQ(mapping(ucp, earlier).type(), UCS_MEMORY_TYPE_ROCM);
        EXPECT_EQ(std::string(code, before.size()), before);
    });
}

// ROCr reads this only beside rocprofiler-sdk, which the tests lack.
TEST(ucx, asks_rocr_to_call_its_tools_beside_a_profiler)
{
    const char *name = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";
    job().quick_start().env(name, "0").run([&](rank &) {
        const context ucp;
        EXPECT_STREQ(std::getenv(name), "1");
    });
}

void expect_rail(rank &self, link &both, int gpu)
{
    const std::string counter = "nic" + std::to_string(gpu) + ".bytes.dmabuf";
    self.barrier();
    const uint64_t before = machine_counter(counter);
    both.transfer_all(vmm_memory(size), 0, size, route::dmabuf);
    EXPECT_GE(machine_counter(counter) - before, 6 * size);
}

TEST(a_mask, may_be_set_after_ucx_has_started)
{
    for (const char *earlier : {"0,1,2,3", "0", ""}) {
        pair()
            .over_nic()
            .machine({"--gpus=4", "--nics=4"})
            .env("ROCR_VISIBLE_DEVICES", earlier)
            .run([](rank &self) {
                link both(self);
                setenv("ROCR_VISIBLE_DEVICES", "2", 1);
                ASSERT_EQ(gpu_count(), 1);
                expect_rail(self, both, 2);
            });
    }
    pair().run([](rank &self) {
        link both(self);
        setenv("ROCR_VISIBLE_DEVICES", self.index() == 0 ? "1" : "0", 1);
        ASSERT_EQ(gpu_count(), 1);
        both.transfer_all(pool_memory(size), 0, size, route::ipc);
    });
}

TEST(a_mask, may_change_after_rocr_has_only_been_tried)
{
    pair().over_nic().machine({"--gpus=4", "--nics=4"}).run([](rank &self) {
        link both(self);
        require(hsa_init(), "hsa_init");
        require(hsa_shut_down(), "hsa_shut_down");
        EXPECT_FALSE(rocr_is_running());
        setenv("ROCR_VISIBLE_DEVICES", "3", 1);
        ASSERT_EQ(gpu_count(), 1);
        expect_rail(self, both, 3);
    });
}

void in_a_child(const std::function<void()> &body)
{
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        body();
        std::fflush(nullptr);
        _exit(status_of_this_rank());
    }
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}

size_t files_in(const std::string &folder)
{
    const fs::directory_iterator files(folder);
    return std::distance(begin(files), end(files));
}

TEST(a_forked_child, uses_the_gpu_through_a_context_of_its_own)
{
    if (sanitized) {
        GTEST_SKIP() << "a sanitizer starts no thread after such a fork";
    }
    for (const route expected : {route::ipc, route::dmabuf}) {
        (expected == route::ipc ? pair() : pair().over_nic())
            .run([&](rank &self) {
                // It has no worker, whose thread UCX's child would lack.
                const context parents;
                if (self.index() == 1) {
                    require(hsa_init(), "hsa_init");
                    require(hsa_shut_down(), "hsa_shut_down");
                }
                in_a_child([&] {
                    link both(self);
                    both.transfer_all(pool_memory(size), 0, size, expected);
                });
                EXPECT_FALSE(rocr_is_running());
                link both(self);
                both.transfer_all(pool_memory(size), 0, size, expected);
            });
    }
}

TEST(a_forked_child, that_closes_ucx_leaves_its_parents_files)
{
    const job_folder folder;
    job()
        .quick_start()
        .env("UCX_TLS", "self,rocm")
        .env("UCX_ROCM_DMABUF_SOCKET_DIR", folder.path)
        .env("UCX_ROCM_DMABUF_METRICS_DIR", folder.path)
        .run([&](rank &) {
            auto copying = std::make_unique<domain>();
            auto sharing = std::make_unique<domain>("rocm_dmabuf_ipc");
            auto ipc = std::make_unique<transport>(*sharing, "rocm_ipc");
            in_a_child([&] {
                ipc.reset();
                sharing.reset();
                copying.reset();
            });
            EXPECT_EQ(files_in(folder.path), 2U);
        });
}

#define OF_WHEEL(name) reinterpret_cast<decltype(&(name))>(wheel.find(#name))

shared_library load_privately(const std::string &folder, int number)
{
    const std::string file =
        folder + "/libhsa-runtime64-" + std::to_string(number) + ".so";
    fs::copy_file(path_holding(shared_library::next().find("hsa_init")), file);
    return shared_library::open({file});
}

char *allocate_through(const shared_library &wheel)
{
    std::vector<uint64_t> found;
    const auto collect = [](auto each, void *list) {
        static_cast<std::vector<uint64_t> *>(list)->push_back(each.handle);
        return HSA_STATUS_SUCCESS;
    };
    require(OF_WHEEL(hsa_init)(), "hsa_init");
    require(OF_WHEEL(hsa_iterate_agents)(collect, &found), "list agents");
    const hsa_agent_t last_gpu{std::exchange(found, {}).back()};
    require(
        OF_WHEEL(hsa_amd_agent_iterate_memory_pools)(last_gpu, collect, &found),
        "list pools");
    void *address = nullptr;
    require(OF_WHEEL(hsa_amd_memory_pool_allocate)({found.front()}, size, 0,
                                                   &address),
            "allocate");
    return static_cast<char *>(address);
}

// The test's own copy is loaded too, as beside UCX's own module.
TEST(a_wheel, that_loads_its_rocr_after_ucx_is_served)
{
    const job_folder folder;
    for (const route expected : {route::ipc, route::dmabuf}) {
        (expected == route::ipc ? pair() : pair().over_nic())
            .run([&](rank &self) {
                link both(self);
                const shared_library wheel =
                    load_privately(folder.path, getpid());
                char *mine = allocate_through(wheel);
                const host_memory copy(size);
                copy.fill(self.index());
                require(OF_WHEEL(hsa_memory_copy)(mine, copy.at(), size),
                        "fill");
                self.barrier();
                const route_meter meter;
                self.barrier();
                both.move(operation::tag, mine, size);
                EXPECT_TRUE(meter.shows(expected, size));
                self.barrier();
                require(OF_WHEEL(hsa_memory_copy)(copy.at(), mine, size),
                        "read");
                EXPECT_TRUE(copy.holds(0));
                EXPECT_FALSE(rocr_is_running());
            });
    }
}

} // namespace
} // namespace rocm_dmabuf::test
