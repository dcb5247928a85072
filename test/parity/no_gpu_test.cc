// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// A rank that has no GPU, among ranks that have one.

#include "support/job.h"
#include "support/no_driver.h"
#include "support/staged_bytes.h"
#include "support/uct_link.h"

namespace rocm_dmabuf::test {
namespace {

using parameters = std::tuple<std::string, std::string>;

class rank_without_gpu : public testing::TestWithParam<parameters> {};

INSTANTIATE_TEST_SUITE_P(with, rank_without_gpu,
                         testing::Combine(testing::Values("none_visible",
                                                          "no_driver"),
                                          testing::Values("sm", "tcp", "nic")),
                         [](const testing::TestParamInfo<parameters> &each) {
                             return std::get<0>(each.param) + "_over_" +
                                    std::get<1>(each.param);
                         });

void exchange(rank &self, bool has_gpu, bool over_nic)
{
    const size_t largest = 6 * MiB;
    std::unique_ptr<memory> mine = std::make_unique<host_memory>(largest);
    if (has_gpu) {
        mine = std::make_unique<pool_memory>(largest);
    }
    link both(self);
    const auto staged = [&] {
        return has_gpu ? plugin_counter("staged_bytes") : 0;
    };
    for (const size_t size : {size_t{8}, 8 * KiB, 16 * KiB, 300 * KiB}) {
        both.transfer_all(*mine, 1, size, std::nullopt);
    }
    const uint64_t before = staged();
    both.transfer_all(*mine, 0, largest, std::nullopt);
    EXPECT_TRUE(is_staged_once(staged() - before,
                               has_gpu && !over_nic ? 3 * largest : 0));
    EXPECT_EQ(find_component("rocm_dmabuf") != nullptr, has_gpu);
}

TEST_P(rank_without_gpu, exchanges_any_size)
{
    const std::string &lack = std::get<0>(GetParam());
    const std::string &way = std::get<1>(GetParam());
    job settings = job().ranks(2).view(gpu_view::all).quick_start();
    if (way == "nic") {
        settings.over_nic();
    } else if (way == "tcp") {
        settings.over_tcp();
    }
    if (lack == "no_driver" && has_in_tree_module()) {
        // It finds the driver all the same.
        settings.env("UCX_MODULES", "^rocm");
    }
    for (const int without : {0, 1}) {
        job(settings).run([&](rank &self) {
            if (self.index() == without && lack == "no_driver") {
                hide_gpu_driver();
            } else if (self.index() == without) {
                setenv("ROCR_VISIBLE_DEVICES", "", 1);
            }
            exchange(self, self.index() != without, way == "nic");
        });
    }
}

void move_host_memory_to_itself(const std::string &setting,
                                link_options options)
{
    const context ucp(options);
    worker self(ucp);
    ucp_ep_h ep = self.connect(self.address());
    const host_memory from(4 * MiB);
    const host_memory to(4 * MiB);
    from.fill(1);
    void *received = self.receive(to.at(), 4 * MiB);
    EXPECT_EQ(self.wait(self.send(ep, from.at(), 4 * MiB)), UCS_OK);
    EXPECT_EQ(self.wait(received), UCS_OK);
    EXPECT_TRUE(to.holds(1));
    // UCX 1.22 has no put among its older protocols.
    if (setting != "UCX_PROTO_ENABLE=n") {
        from.fill(2);
        const mapping mapped(ucp, to);
        const remote_region region(ep, mapped.pack());
        EXPECT_EQ(self.finish(ep, region.put(from.at(), 4 * MiB)), UCS_OK);
        EXPECT_TRUE(to.holds(2));
    }
    self.disconnect();
}

TEST(rank_without_gpu_alone, moves_host_memory_to_itself)
{
    for (const std::string setting :
         {"UCX_PROTO_ENABLE=y", "UCX_PROTO_ENABLE=n",
          "UCX_MEMTYPE_COPY_ENABLE=n", "UCX_ADDRESS_VERSION=v2",
          "UCX_RCACHE_ENABLE=n"}) {
        const size_t sign = setting.find('=');
        job()
            .quick_start()
            .env("ROCR_VISIBLE_DEVICES", "")
            .env("UCX_WARN_UNUSED_ENV_VARS", "n")
            .env(setting.substr(0, sign), setting.substr(sign + 1))
            .run([&](rank &) {
                move_host_memory_to_itself(setting, {});
                // With wake-up, UCX itself would need cma for that one.
                if (setting != "UCX_MEMTYPE_COPY_ENABLE=n") {
                    move_host_memory_to_itself(setting, {false, true});
                }
            });
    }
}

} // namespace
} // namespace rocm_dmabuf::test
