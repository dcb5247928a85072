// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What runs inside a bundle; bundle_test.cc picks a case for each of its own.
// No setting names the plugin, unless the case says so.

#include "clients/programs.h"
#include "support/job.h"
#include "support/ucp_link.h"
#include "util/shared_library.h"

#include <fstream>
#include <sstream>

namespace rocm_dmabuf::test {
namespace {

const char *const stock_ucx = "/libuc[mpst]\\.so";

bool has_loaded(const std::string &pattern)
{
    std::ostringstream maps;
    maps << std::ifstream("/proc/self/maps").rdbuf();
    return count_lines(maps.str(), pattern) != 0;
}

void transfer(job pair, route expected)
{
    pair.ranks(2).run([&](rank &self) {
        link both(self);
        const pool_memory mine(2 * MiB, self.index() % gpu_count());
        both.transfer_all(mine, 100, MiB, expected);
        EXPECT_NE(has_loaded(stock_ucx), has_loaded("-0badcafe"));
    });
}

TEST(wheel, crosses_the_nic)
{
    transfer(job().without_plugin().over_nic(), route::dmabuf);
}

TEST(wheel, takes_the_nearest_nic)
{
    job()
        .without_plugin()
        .over_nic()
        .machine({"--nics=2"})
        .view(gpu_view::all)
        .ranks(2)
        .run([](rank &self) {
            link both(self);
            both.transfer_all(pool_memory(4 * MiB, 1), 0, 4 * MiB,
                              route::dmabuf);
            EXPECT_EQ(machine_counter("nic0.bytes.dmabuf"), 0U);
        });
}

TEST(wheel, stays_inside_the_node)
{
    transfer(job().without_plugin(), route::ipc);
}

// Such a UCX warns that it is older than this client's headers.
TEST(wheel, of_an_older_ucx_stays_inside_the_node)
{
    transfer(job().without_plugin().may_log("UCP API version is incompatible"),
             route::ipc);
}

TEST(wheel, has_no_plugin)
{
    job().without_plugin().env("UCX_TLS", "self").run([](rank &) {
        const context ucp;
        EXPECT_FALSE(has_loaded("libuct_rocmdmabuf"));
    });
}

TEST(wheel, is_served_by_a_preloaded_plugin)
{
    transfer(job().preload_plugin(), route::ipc);
}

TEST(wheel, is_served_from_the_plugin_path)
{
    transfer(job().without_plugin().env("UCX_PLUGIN_PATH", plugin_folder),
             route::ipc);
}

/// Starts another copy of UCX, and tells whether that has the plugin.
bool starts_with_plugin(const char *libucp)
{
    const shared_library other = shared_library::open({libucp});
    decltype(&ucp_init_version) init = nullptr;
    decltype(&ucp_context_print_info) print = nullptr;
    other.require("ucp_init_version", init);
    other.require("ucp_context_print_info", print);
    ucp_params_t params{};
    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features = UCP_FEATURE_TAG;
    static ucp_context_h started = nullptr;
    require(init(UCP_API_MAJOR, UCP_API_MINOR, &params, nullptr, &started),
            "start the other UCX");
    std::string text(64 * KiB, '\0');
    FILE *stream = fmemopen(text.data(), text.size(), "w");
    print(started, stream);
    std::fclose(stream);
    return text.find("rocm_dmabuf") != std::string::npos;
}

job beside_stock_ucx()
{
    return job()
        .preload_plugin()
        .ranks(2)
        .env("UCX_TLS", "all")
        .env("UCX_NET_DEVICES", "lo");
}

TEST(wheel, keeps_the_plugin_when_a_second_ucx_starts)
{
    beside_stock_ucx()
        .logs("disabled: it serves the UCX of .*0badcafe.* second copy", 2)
        .run([](rank &self) {
            link both(self);
            EXPECT_FALSE(starts_with_plugin(UCX_LIBDIR "/libucp.so.0"));
            both.transfer_all(pool_memory(2 * MiB), 100, MiB, route::ipc);
        });
}

TEST(wheel, uses_its_own_plugin_after_another_ucx_has_started)
{
    beside_stock_ucx().run([](rank &self) {
        EXPECT_TRUE(starts_with_plugin(UCX_LIBDIR "/libucp.so.0"));
        link both(self);
        for (int round = 0; round < 2; ++round) {
            both.transfer_all(pool_memory(2 * MiB), 100, MiB, route::ipc);
        }
    });
}

} // namespace
} // namespace rocm_dmabuf::test
