// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Wire-up where the NICs, or the two ends, differ in what they can register.

#include "support/job.h"
#include "support/no_driver.h"
#include "support/ucp_link.h"

namespace rocm_dmabuf::test {
namespace {

struct mismatch {
    const char *name;
    const char *nic_dmabuf;
    /// Of rank 1 alone.
    std::vector<std::pair<const char *, const char *>> settings;
    std::optional<route> expected;
    bool both_have_gpus = true;
};

void PrintTo(const mismatch &value, std::ostream *stream)
{
    *stream << value.name;
}

const mismatch mismatches[] = {
    {"first_nic_without_path", "no,yes", {}, route::dmabuf},
    {"only_the_last_nic_with_a_path", "no,no,yes", {}, route::dmabuf},
    {"last_nic_without_path", "yes,yes,no", {}, route::dmabuf},
    {"node_without_path", "yes", {{"UCX_ROCM_COPY_DMABUF", "no"}}, {}},
    {"node_with_fewer_nics",
     "yes",
     {{"UCX_NET_DEVICES", "sim0:1"}},
     route::dmabuf},
    {"node_with_other_nics",
     "yes,yes,no",
     {{"UCX_NET_DEVICES", "sim1:1,sim2:1"}},
     route::dmabuf},
    {"node_without_gpu", "yes", {}, {}, false},
    {"node_without_plugin",
     "yes,no,yes",
     {{"UCX_ROCM_DMABUF_ENABLE", "n"}, {"UCX_TLS", "ib"}},
     {},
     false}};

using wire_up = std::tuple<mismatch, std::string>;

class unlike : public testing::TestWithParam<wire_up> {};

INSTANTIATE_TEST_SUITE_P(
    with, unlike,
    testing::Combine(testing::ValuesIn(mismatches), testing::Values("n", "y")),
    [](const testing::TestParamInfo<wire_up> &each) {
        return std::get<0>(each.param).name +
               std::string(std::get<1>(each.param) == "y" ? "_all_to_all" : "");
    });

TEST_P(unlike, ends_connect_and_transfer)
{
    const mismatch &tried = std::get<0>(GetParam());
    const bool lacks_driver = tried.name == std::string("node_without_gpu");
    if (lacks_driver && std::get<1>(GetParam()) == "y") {
        GTEST_SKIP() << "UCP aborts between those without the plugin too";
    }
    job()
        .ranks(2)
        .over_nic()
        .quick_start()
        .machine({"--nics=3", std::string("--nic-dmabuf=") + tried.nic_dmabuf})
        .env("UCX_CONNECT_ALL_TO_ALL", std::get<1>(GetParam()))
        .env("UCX_WARN_UNUSED_ENV_VARS", "n")
        .may_log("staging GPU memory through the host")
        .run([&](rank &self) {
            if (self.index() == 1) {
                for (const auto &[name, value] : tried.settings) {
                    setenv(name, value, 1);
                }
                if (lacks_driver) {
                    hide_gpu_driver();
                }
            }
            link both(self);
            const host_memory on_host(MiB);
            if (tried.both_have_gpus) {
                both.transfer_all(on_host, 0, MiB, route::host);
                both.transfer_all(pool_memory(4 * MiB), 0, 4 * MiB,
                                  tried.expected);
            } else {
                both.transfer_all(on_host, 0, MiB, std::nullopt);
            }
        });
}

} // namespace
} // namespace rocm_dmabuf::test
