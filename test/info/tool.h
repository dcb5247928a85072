// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Runs rocm-dmabuf-info as a user would.

#include "path/fake_root.h"
#include "support/shell.h"
#include "tools/info/words.h"

#include <gtest/gtest.h>

namespace rocm_dmabuf::info {

inline constexpr const char *built_tool =
    BUILD_DIR "/src/tools/info/rocm-dmabuf-info";
inline constexpr const char *simulator = BUILD_DIR "/sim/rocm-dmabuf-sim";

using outcome = test::shell_outcome;

inline bool ucx_is_before(std::string_view series)
{
    return UCX_SERIES < series;
}

/// What docs/reference/nics.md asks of this UCX on a Pollara.
inline std::string pollara_settings()
{
    std::string settings;
    if (ucx_is_before("1.19")) {
        settings += "UCX_UD_VERBS_ETH_DGID_CHECK=n ";
    }
    if (ucx_is_before("1.17")) {
        settings += "UCX_TLS=^tcp,rc_verbs ";
    }
    return settings;
}

/// Runs shell commands, without the caller's UCX settings, with the program
/// in $tool. Without TCP, its workers stay off the host's network.
inline outcome run(const std::string &commands)
{
    return test::run_shell(
        "unset $(env | sed -n 's/^\\(UCX_[A-Z0-9_]*\\)=.*/\\1/p') LD_PRELOAD; "
        "export UCX_TLS=^tcp "
        "ASAN_OPTIONS=verify_asan_link_order=0:$ASAN_OPTIONS; tool=" +
        shell_quote(built_tool) + "; " + commands);
}

/// The parts may lie across lines, and have one space for any number.
inline void expect(const outcome &result, int status, const words &parts)
{
    EXPECT_EQ(result.status, status) << result.output;
    const std::string flowing = join(split(result.output, " \n"), " ");
    for (const std::string &part : parts) {
        EXPECT_NE(flowing.find(part), std::string::npos)
            << part << " is not in\n"
            << result.output;
    }
}

class simulated : public testing::Test {
protected:
    void SetUp() override
    {
#ifndef HAVE_SIMULATOR
        GTEST_SKIP() << "the simulator was not built";
#endif
    }

    static std::string tool_on(const std::string &machine)
    {
        return shell_quote(simulator) + " " + machine + " -- \"$tool\" ";
    }

    static std::string activate()
    {
        static const std::string commands = run("\"$tool\" --env").output;
        return commands;
    }

    static constexpr const char *activate_now = "eval \"$(\"$tool\" --env)\"; ";

    static outcome report_of(const std::string &machine,
                             const std::string &options,
                             const std::string &settings = "")
    {
        return run(activate() + settings + " " + tool_on(machine) + options);
    }

    static outcome self_test(const std::string &machine,
                             const std::string &settings = "")
    {
        return report_of(machine, "--self-test", settings);
    }
};

class simulated_nic : public simulated {
protected:
    void SetUp() override
    {
        simulated::SetUp();
        if (!std::filesystem::exists(UCX_LIBDIR "/ucx/libuct_ib.so.0")) {
            GTEST_SKIP() << "this UCX has no IB module";
        }
    }
};

} // namespace rocm_dmabuf::info
