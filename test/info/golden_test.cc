// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The whole report, against the files in golden/. With
// ROCM_DMABUF_TEST_UPDATE_GOLDEN=1, the tests write those instead.

#include "info/tool.h"

#include <regex>

namespace rocm_dmabuf::info {
namespace {

/// Without what depends on where and with what the tests run.
std::string portable(std::string text)
{
    for (const auto &[pattern, replacement] :
         {std::pair{R"((\nPlugin +)[0-9.]+)", "$1VERSION"},
          {R"((\nUCX +)\S+ in\s+\S+)", "$1VERSION in FOLDER"},
          {R"(,\s+ROCr\s+\S+\n)", ", ROCr VERSION\n"}}) {
        text = std::regex_replace(text, std::regex(pattern), replacement);
    }
    // On an older UCX the farthest GPU decides a NIC's path, not the nearest.
    if (ucx_is_before("1.22")) {
        text = replaced(text, "GPU 0000:c2:00.0 left", "GPU 0000:c1:00.0 left");
    }
    return text;
}

void expect_golden(const outcome &result, const std::string &name)
{
    const std::string file = GOLDEN_DIR "/" + name + ".txt";
    const std::string text = portable(result.output);
    const std::string whole =
        text + "\nexit status " + std::to_string(result.status) + '\n';
    if (!environment("ROCM_DMABUF_TEST_UPDATE_GOLDEN").empty()) {
        std::ofstream(file) << whole;
    }
    EXPECT_EQ(whole, test::content_of(file));
    for (const std::string &line : split(text, "\n")) {
        EXPECT_LE(line.size(), 100U) << line;
    }
}

using golden = simulated_nic;

TEST_F(golden, eight_gpus_and_eight_nics_fit_a_screen)
{
    for (const auto &[name, partitions] :
         {std::pair{"8x8", "1"}, {"cpx", "8"}}) {
        const outcome result = report_of(
            std::string("--gpus=8 --nics=8 --numa-nodes=2 --nic-speed=400 "
                        "--gfx=gfx942 --partitions=") +
                partitions,
            "");
        expect_golden(result, name);
        EXPECT_LE(result.count("\n"), 45U);
        EXPECT_EQ(result.count("fail"), 0U);
    }
}

TEST_F(golden, like_problems_stand_once_and_many_nics_take_two_blocks)
{
    expect_golden(report_of("--gpus=2 --nics=12 --machine=debian-13", ""),
                  "twelve-nics");
}

class golden_machine : public simulated_nic,
                       public testing::WithParamInterface<const char *> {};

INSTANTIATE_TEST_SUITE_P(each, golden_machine,
                         testing::Values("current", "linux-7.2", "container",
                                         "no-p2pdma", "container-no-p2pdma",
                                         "debian-13", "ubuntu-22.04",
                                         "ubuntu-24.04-ionic", "mi355x-pollara",
                                         "rhel-9-broadcom", "mi300a",
                                         "old-peermem", "neither"),
                         [](const testing::TestParamInfo<const char *> &info) {
                             return join(split(info.param, "-."), "_");
                         });

TEST_P(golden_machine, has_its_report)
{
    const std::string machine = GetParam();
    const std::string settings =
        machine == "mi355x-pollara" ? pollara_settings() : "";
    expect_golden(self_test("--machine=" + machine, settings), machine);
}

} // namespace
} // namespace rocm_dmabuf::info
