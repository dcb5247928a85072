// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// UCX's own benchmark, with the module from src/tools/perftest.

#include "clients/programs.h"
#include "support/job.h"
#include "support/memory.h"

namespace rocm_dmabuf::test {
namespace {

constexpr size_t message_size = MiB;
constexpr size_t iterations = 8;

const char *const module_folder = BUILD_DIR "/src/tools/perftest/.libs";
const char *const module_file =
    BUILD_DIR "/src/tools/perftest/.libs/libucx_perftest_rocmdmabuf.so.0";

bool ucx_has_own_module()
{
    return access(UCX_LIBDIR "/ucx/libucx_perftest_rocm.so.0", F_OK) == 0;
}

// Unless its input is a terminal, Debian's build expects to run under MPI.
std::string program()
{
    return "'" + ucx_program("ucx_perftest") + "' </dev/ptmx";
}

// At the debug level, the plugin logs its counters as it closes.
job benchmark()
{
    job run;
    run.prefer({"--report=-"}).env("UCX_LOG_LEVEL", "debug");
    // UCX's strong fence fails on every NIC that its plain verbs domain drives.
    run.env("UCX_FENCE_MODE", "weak");
    run.may_log("unused env.* variable: UCX_FENCE_MODE");
    if (ucx_minor() >= 22) {
        return run.env("UCX_PLUGIN_PATH",
                       std::string(plugin_folder) + ":" + module_folder);
    }
    return run.env("LD_PRELOAD", std::string(plugin_file) + " " + module_file);
}

std::string command_for(const std::string &test)
{
    return program() + " -m rocm -w 1 -t " + test + " -s " +
           std::to_string(message_size) + " -n " + std::to_string(iterations);
}

// The server listens on every interface. 3419 is its port, and 0A the state of
// a listening socket.
strings server_and_client(const std::string &test)
{
    const std::string command = command_for(test);
    return {test_program("own_network"), "sh", "-c",
            command + " & server=$!; " +
                "until grep -q ':3419 [0:]* 0A' /proc/net/tcp; do " +
                "kill -0 $server || exit; sleep 0.02; done; " + command +
                " 127.0.0.1 && wait $server"};
}

// Adds up the numbers that follow each occurrence of the label.
uint64_t total(const std::string &output, const std::string &label)
{
    uint64_t sum = 0;
    for (size_t at = output.find(label); at != std::string::npos;
         at = output.find(label, at + 1)) {
        sum += std::strtoull(&output[at + label.size()], nullptr, 10);
    }
    return sum;
}

class perftest : public testing::Test {
protected:
    void SetUp() override
    {
        if (sanitized) {
            GTEST_SKIP() << "ucx_perftest has no sanitizer";
        }
        if (access(ucx_program("ucx_perftest").c_str(), X_OK) != 0) {
            GTEST_SKIP() << "this UCX has no ucx_perftest";
        }
    }
};

class perftest_of : public perftest,
                    public testing::WithParamInterface<const char *> {};

// Of these, only ucp_put_lat looks at the bytes: it waits for the last one.
INSTANTIATE_TEST_SUITE_P(each, perftest_of,
                         testing::Values("tag_bw", "ucp_put_bw", "ucp_put_lat",
                                         "ucp_get"),
                         [](const auto &info) { return info.param; });

// Only on the simulator, since a real NIC may not work in another namespace.
TEST_P(perftest_of, crosses_the_nic)
{
    const std::optional<std::string> output =
        benchmark()
            .over_nic()
            .machine({"--nics=1"})
            .output_of(server_and_client(GetParam()));
    if (output) {
        EXPECT_GE(count_lines(*output, "^Final: +8 "), 1) << *output;
        EXPECT_GE(total(*output, "\"nic.bytes.dmabuf\":"),
                  2 * iterations * message_size);
        EXPECT_LT(total(*output, "staged_bytes:"), message_size);
    }
}

TEST_P(perftest_of, stays_inside_the_node)
{
    const std::optional<std::string> output =
        benchmark().output_of(server_and_client(GetParam()));
    if (output) {
        EXPECT_GE(count_lines(*output, "^Final: +8 "), 1) << *output;
        EXPECT_GE(total(*output, "ipc_bytes:"), iterations * message_size);
        EXPECT_LT(total(*output, "staged_bytes:"), message_size);
    }
}

TEST_F(perftest, leaves_uct_tests_to_the_module_of_ucx)
{
    benchmark()
        .logs("only UCP tests take -m rocm", ucx_has_own_module() ? 0 : 1)
        .may_log("UCT tests also copy|Failed to run test|failed to ")
        .output_of({"sh", "-c",
                    command_for("put_bw") +
                        " -l -x rocm_copy -d rocm_cpy -D zcopy" +
                        (ucx_has_own_module() ? "; true" : "; [ $? != 0 ]")});
}

TEST_F(perftest, module_disables_itself_in_another_ucx)
{
    job()
        .without_plugin()
        .env("LD_PRELOAD", test_program(".libs/future_ucx.so ") + module_file)
        .logs("disabled: it was built for UCX 1.* but loaded into UCX 1\\.99",
              1)
        .output_of({"sh", "-c", program() + " -h; true"});
}

TEST_F(perftest, module_is_silent_in_other_programs)
{
    const std::optional<std::string> output =
        job()
            .without_plugin()
            .env("LD_PRELOAD", module_file)
            .output_of({"true"});
    EXPECT_EQ(output, "");
}

} // namespace
} // namespace rocm_dmabuf::test
