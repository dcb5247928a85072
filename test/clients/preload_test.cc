// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// One file of the plugin, preloaded into programs of every kind.

#include "clients/programs.h"
#include "support/job.h"
#include "support/other_ucx.h"
#include "support/ucp_link.h"

#include <gtest/gtest.h>

#include <set>
#include <sstream>

namespace rocm_dmabuf::test {
namespace {

class preload : public testing::Test {
protected:
    void SetUp() override
    {
        if (sanitized) {
            GTEST_SKIP() << "a sanitized plugin brings its runtime along";
        }
    }
};

/// The libraries, threads and signal handling of a program without UCX.
std::set<std::string> traits_of_cat(job settings)
{
    std::istringstream lines(
        settings.output_of({"cat", "/proc/self/status", "/proc/self/maps"})
            .value_or(""));
    std::set<std::string> traits;
    for (std::string line; std::getline(lines, line);) {
        if (count_lines(line, "^(Threads|SigCgt|SigBlk|SigIgn):") != 0) {
            traits.insert(line);
        } else if (count_lines(line, "\\.so") != 0 &&
                   // Before glibc 2.34, these are parts of the C library.
                   count_lines(line, "/lib(dl|pthread)[.-]") == 0) {
            const std::string name = line.substr(line.rfind('/') + 1);
            traits.insert(name.substr(0, name.find(".so")));
        }
    }
    return traits;
}

TEST_F(preload, brings_no_library_handler_or_thread)
{
    std::set<std::string> expected = traits_of_cat(job().without_plugin());
    EXPECT_EQ(expected.count("Threads:\t1"), 1U);
    expected.insert("libuct_rocmdmabuf");
    EXPECT_EQ(traits_of_cat(job().preload_plugin()), expected);
}

TEST_F(preload, lets_sleep_die_of_a_hangup)
{
    const auto inherited = std::signal(SIGHUP, SIG_DFL);
    job()
        .preload_plugin()
        .logs("^status 129$", 1)
        .output_of(
            {"sh", "-c",
             "sleep 20 & until grep -q '(sleep) S' /proc/$!/stat; do :; done; "
             "kill -HUP $!; wait $!; echo status $?"});
    std::signal(SIGHUP, inherited);
}

TEST_F(preload, wakes_when_ucx_comes_through_dlopen)
{
    job()
        .without_plugin()
        .env("WHEEL_CLIENT", test_program(".libs/wheel_client.so"))
        .logs("PASSED.* 1 test", 1)
        .output_of({test_program("load_locally"),
                    "--gtest_filter=wheel.is_served_by_a_preloaded_plugin"});
}

TEST_F(preload, serves_every_other_ucx)
{
    if (other_ucx_prefixes().empty()) {
        GTEST_SKIP() << "ROCM_DMABUF_TEST_OTHER_UCX is not set";
    }
    for (const std::string &prefix : other_ucx_prefixes()) {
        job demo = job().preload_plugin().logs("^Verified: ", 1);
        demo.env("LD_LIBRARY_PATH", prefix + "/lib").env("LD_BIND_NOW", "1");
        job(demo).logs("^Path: rocm_ipc", 1).output_of({demo_program});
        demo.over_nic()
            .logs("^Path: .*through dma-buf", 1)
            .output_of({demo_program});
    }
}

TEST_F(preload, serves_the_oldest_ucx_and_this_one_with_only_the_core_patches)
{
    strings folders{UCX_LIBDIR};
    if (!other_ucx_prefixes().empty()) {
        folders.push_back(other_ucx_prefixes().front() + "/lib");
    }
    for (const std::string &folder : folders) {
        job core =
            job().preload_plugin().env("UCX_ROCM_DMABUF_PATCHES", "core");
        core.env("LD_LIBRARY_PATH", folder);
        job(core)
            .over_nic()
            .env("UCX_TLS", "^tcp")
            .logs("^Self-test +([0-9]+) of \\1 transfers passed: .*by dma-buf",
                  1)
            .output_of({info_program, "--self-test"});
        core.logs("^Verified: ", 1);
        job(core).logs("^Path: rocm_ipc", 1).output_of({demo_program});
        core.over_nic()
            .logs("^Path: .*through dma-buf", 1)
            .output_of({demo_program});
    }
}

TEST_F(preload, lets_every_other_ucx_make_a_worker_with_no_gpu)
{
    if (other_ucx_prefixes().empty()) {
        GTEST_SKIP() << "ROCM_DMABUF_TEST_OTHER_UCX is not set";
    }
    for (const std::string &prefix : other_ucx_prefixes()) {
        job()
            .preload_plugin()
            .machine({"--gpus=0"})
            .logs("md [0-9 ]+:.*rocm_dmabuf *$", 1)
            .logs("UCP endpoint", 1)
            .output_of({prefix + "/bin/ucx_info", "-p", "-e", "-u", "tr"});
    }
}

// The order of a program that is linked with -luct before the plugin.
TEST_F(preload, wakes_from_behind_ucx)
{
    job()
        .without_plugin()
        .env("LD_PRELOAD",
             std::string(UCX_LIBDIR "/libuct.so.0 ") + plugin_file)
        .logs("^Path: rocm_ipc", 1)
        .logs("^Verified: ", 1)
        .output_of({demo_program});
}

job with_shim(const std::string &name)
{
    return job().without_plugin().env(
        "LD_PRELOAD", test_program(".libs/" + name + ".so ") + plugin_file);
}

TEST_F(preload, serves_an_unknown_version_whose_layout_it_knows)
{
    with_shim("future_ucx")
        .may_log("UCP API version is incompatible")
        .logs("^Path: rocm_ipc", 1)
        .logs("^Verified: ", 1)
        .output_of({demo_program});
}

TEST_F(preload, declines_a_known_version_whose_layout_is_another)
{
    with_shim("odd_ucx")
        .logs("rocm_dmabuf: ", 0)
        .logs("Memory domain: self", 1)
        .logs("Memory domain: rocm_dmabuf", 0)
        .output_of({ucx_program("ucx_info"), "-d"});
    with_shim("odd_ucx")
        .env("UCX_TLS", "self")
        .logs("WARN .*disabled: it cannot serve the UCX of .*/libuct.*: its "
              "mkey_pack has an unknown layout",
              2)
        .ranks(2)
        .run([](rank &self) {
            // The one is told at once, and the other when it allocates.
            if (self.index() == 0) {
                gpu_count();
            }
            const context ucp;
            const pool_memory first(MiB);
        });
    // UCX's own module would start ROCr, and allocate nothing.
    with_shim("odd_ucx").env("UCX_TLS", "self").run([](rank &) {
        const context ucp;
        gpu_count();
    });
    with_shim("odd_ucx")
        .logs("\"code\": \"version-mismatch\"", 1)
        .may_log("rocm_dmabuf: disabled|transport 'rocm' is not available")
        .output_of({"sh", "-c", "\"$0\" --json; [ $? = 2 ]", info_program});
}

} // namespace
} // namespace rocm_dmabuf::test
