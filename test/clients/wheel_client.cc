// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What runs inside a bundle; bundle_test.cc picks a case for each of its own.
// No setting names the plugin, unless the case says so.

#include "clients/programs.h"
#include "support/job.h"
#include "support/ucp_link.h"

#include <dlfcn.h>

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
    pair.without_plugin().ranks(2).run([&](rank &self) {
        link both(self);
        const pool_memory mine(2 * MiB, self.index() % gpu_count());
        both.transfer_all(mine, 100, MiB, expected);
        EXPECT_FALSE(has_loaded(stock_ucx));
    });
}

TEST(wheel, crosses_the_nic)
{
    transfer(job().over_nic(), route::dmabuf);
}

TEST(wheel, stays_inside_the_node)
{
    transfer(job(), route::ipc);
}

TEST(wheel, has_no_plugin)
{
    job().without_plugin().env("UCX_TLS", "self").run([](rank &) {
        const context ucp;
        EXPECT_FALSE(has_loaded("libuct_rocmdmabuf"));
    });
}

TEST(wheel, meets_the_plugin_of_another_ucx)
{
    job single;
    single.without_plugin().env("UCX_TLS", "self");
    if (ucx_minor() >= 22) {
        single.env("UCX_PLUGIN_PATH", plugin_folder);
    }
    single.logs("bound to a second copy of UCX.* rocm-dmabuf-bundle", 1)
        .run([](rank &) {
            if (ucx_minor() < 22) {
                ASSERT_NE(dlopen(plugin_file, RTLD_NOW), nullptr) << dlerror();
            }
            const context ucp;
            EXPECT_TRUE(has_loaded(stock_ucx));
        });
}

} // namespace
} // namespace rocm_dmabuf::test
