// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Runs rocm-dmabuf-check as a user would, between two network namespaces.

#include "info/tool.h"
#include "tools/check/messages.h"

#include <nlohmann/json.hpp>

namespace rocm_dmabuf::info {
namespace {

using json = nlohmann::json;

const std::string listening = "\"$check\" --listen=10.0.0.1:7000 ";
const std::string connecting = "\"$check\" --connect=10.0.0.1:7000 ";
const std::string quietly = " >/dev/null 2>&1";
/// Opens descriptor 3 to the listener, as something that is no check.
const std::string call = "until { exec 3<>/dev/tcp/10.0.0.1/7000; } "
                         "2>/dev/null; do sleep 0.05; done; ";

/// The nodes see different GPUs, so each has rails of its own.
const std::string four_rails = "--gpus=4 --nics=4 ";
const std::string first_half = "ROCR_VISIBLE_DEVICES=0,1 ";
const std::string second_half = "ROCR_VISIBLE_DEVICES=2,3 ";

// UCM's other mode spares each process a pause, but replaces the allocator.
#ifdef __SANITIZE_ADDRESS__
const std::string hook_setting = "UCX_MEM_MALLOC_RELOC=n UCX_MODULES=^cma";
#else
const std::string hook_setting = "UCX_MEM_MMAP_HOOK_MODE=reloc";
#endif

json json_in(const std::string &text)
{
    json found;
    std::istringstream(text.substr(std::min(text.find("{\n"), text.size()))) >>
        found;
    return found;
}

class nodes : public simulated_nic {
protected:
    void SetUp() override
    {
        simulated_nic::SetUp();
        static const bool is_allowed =
            run(SCRIPT_DIR "/two-nodes true true 2>&1").status == 0;
        if (!is_allowed) {
            GTEST_SKIP() << "needs network namespaces, and ip of iproute2";
        }
    }

    static outcome on(const std::string &machine, const std::string &alpha,
                      const std::string &beta)
    {
        return run(activate() + "export " + hook_setting + " check=" +
                   shell_quote(BUILD_DIR "/src/tools/check/rocm-dmabuf-check") +
                   "; timeout 300 " + shell_quote(simulator) + " " + machine +
                   " -- " + shell_quote(SCRIPT_DIR "/two-nodes") + " " +
                   shell_quote(alpha) + " " + shell_quote(beta));
    }

    /// The one problem of a machine whose last NIC, beta's second, is at fault.
    static json problem_of(const std::string &fault, const std::string &code,
                           int status, const std::string &settings = "")
    {
        const outcome result =
            on(four_rails + fault,
               settings + first_half + listening + "--json 2>/dev/null",
               settings + second_half + connecting + "2>/dev/null");
        const std::string exited = " exited with " + std::to_string(status);
        expect(result, 0,
               {"alpha" + exited, "beta" + exited,
                code + " alpha GPU1 sim1:1 <-> beta GPU1 sim3:1 Cause"});
        json report = json_in(result.output);
        EXPECT_EQ(report["problems"].size(), 1) << result.output;
        EXPECT_EQ(report["rails"][0]["problem"], nullptr);
        EXPECT_EQ(report["rails"][0]["path"], "dma-buf");
        EXPECT_EQ(report["rails"][1]["problem"], code);
        EXPECT_EQ(report["problems"][0]["places"], json::parse(R"([
            {"node": "alpha", "gpu": 1, "nic": "sim1:1"},
            {"node": "beta", "gpu": 1, "nic": "sim3:1"}])"));
        return report["problems"][0];
    }

    /// Four tasks, each with a host name, a GPU and a NIC of its own.
    static outcome under(const std::string &launcher, const std::string &rank,
                         const std::string &fault, const std::string &options)
    {
        return on(four_rails + fault,
                  launcher + " -n 4 unshare --uts sh -c 'hostname node$" +
                      rank + "; ROCR_VISIBLE_DEVICES=$" + rank +
                      " exec \"$check\" " + options + "' 2>&1",
                  "true");
    }
};

testing::AssertionResult has(const json &text, const std::string &part)
{
    return testing::AssertionResult(text.get<std::string>().find(part) !=
                                    std::string::npos)
           << part << " is not in " << text;
}

TEST_F(nodes, pass_on_a_healthy_8x8_machine_within_one_screen)
{
    const outcome result =
        on("--gpus=8 --nics=8 --nic-speed=400 --report=/dev/stdout",
           listening +
               "2>&1 >/dev/null --json | grep -c '^Listening\\|^Examining'",
           connecting + "2>/dev/null");
    expect(result, 0,
           {"2 alpha exited", "112 GPU pairs by rocm_ipc:",
            "speeds mean nothing", "Status healthy", "beta exited with 0"});
    const size_t start = result.output.find("alpha  ");
    const std::string screen =
        result.output.substr(start, result.output.find("beta exited") - start);
    EXPECT_LE(std::count(screen.begin(), screen.end(), '\n'), 24) << screen;
    for (const std::string &line : split(screen, "\n")) {
        EXPECT_LE(line.size(), 80) << line;
    }
    json counters = json_in(result.output);
    for (int index = 0; index < 8; ++index) {
        const std::string number = std::to_string(index);
        const std::string end = replaced("GPU# sim#:1 ", "#", number);
        expect(result, 0, {end + end + "dma-buf "});
        // Two directions, two kinds of memory, three operations and two ends.
        EXPECT_GE(counters["nic" + number + ".bytes.dmabuf"], 24 << 20);
        EXPECT_LT(counters["nic" + number + ".bytes.host"], 1 << 20);
    }
}

TEST_F(nodes, move_both_kinds_of_memory_by_each_operation_on_pollara)
{
    const std::string settings = pollara_settings();
    json report = json_in(on("--machine=mi355x-pollara --gpus=1 --nics=1",
                             settings + listening + quietly,
                             settings + connecting + "--json 2>/dev/null")
                              .output);
    EXPECT_EQ(report["status"], "healthy") << report;
    EXPECT_EQ(report["simulated"], true);
    EXPECT_EQ(report["nodes"][1]["plugin_version"], PACKAGE_VERSION);
    EXPECT_EQ(report["rails"][0]["port_gb_per_s"], 50);
    for (const int side : {0, 1}) {
        json &end = report["rails"][0]["ends"][side];
        EXPECT_EQ(end["gid"], "127.1.0.1");
        words made;
        for (json &each : end["transfers"]) {
            EXPECT_EQ(each["verified"], true);
            if (each["operation"] != "latency") {
                made.push_back(join(
                    {each["memory"], each["operation"], each["path"]}, " "));
            }
        }
        EXPECT_EQ(made, (words{"pool put peermem", "pool get peermem",
                               "pool tag peermem", "vmm put dma-buf",
                               "vmm get dma-buf", "vmm tag dma-buf"}));
    }
}

TEST_F(nodes, name_a_link_that_is_down)
{
    EXPECT_EQ(problem_of("--nic-link=up,up,up,down", "link-down",
                         2)["suspect"]["nic"],
              "sim3:1");
}

TEST_F(nodes, name_the_gids_of_a_link_that_carries_nothing)
{
    json problem =
        problem_of("--nic-link-layer=ethernet --nic-wire=good,good,good,dead",
                   "no-route", 2);
    EXPECT_TRUE(has(problem["cause"], "127.1.0.2 (RoCE v2) and 127.1.0.4"));
    EXPECT_TRUE(has(problem["remedy"], "UCX_IB_GID_INDEX"));
}

TEST_F(nodes, name_ends_of_different_kinds)
{
    json problem =
        problem_of("--nic-link-layer=infiniband,infiniband,infiniband,ethernet",
                   "no-route", 2);
    EXPECT_TRUE(has(problem["remedy"], "one kind of link"));
}

TEST_F(nodes, name_a_slow_link)
{
    problem_of("--nic-wire=good,good,good,slow", "slow", 1);
}

TEST_F(nodes, name_a_port_that_is_slower_than_the_others)
{
    json problem = problem_of("--nic-speed=400,400,400,100", "slow-port", 1);
    EXPECT_TRUE(has(problem["cause"], "sim3:1 of beta runs at 100 Gb/s"));
}

TEST_F(nodes, name_a_nic_that_stages)
{
    json problem = problem_of("--nic-dmabuf=yes,yes,yes,no", "staging", 1);
    EXPECT_EQ(problem["suspect"]["node"], "beta");
    EXPECT_TRUE(has(problem["cause"], "sim3 refuses dma-bufs"));
}

TEST_F(nodes, name_corrupted_bytes)
{
    json problem =
        problem_of("--nic-wire=good,good,good,corrupt", "wrong-bytes", 2);
    EXPECT_TRUE(has(problem["cause"], "reported success, but 1 of"));
}

TEST_F(nodes, name_unlike_mtus)
{
    json problem = problem_of("--nic-mtu=4096,4096,4096,2048", "unlike-mtu", 1);
    EXPECT_TRUE(has(problem["cause"], "4096 and 2048"));
    EXPECT_EQ(problem["suspect"]["nic"], "sim3:1");
}

TEST_F(nodes, name_the_limit_on_locked_memory)
{
    expect(on("--gpus=1 --fault=reg-dmabuf:min-size=8M",
              "ulimit -l 64; " + listening + "2>&1",
              "ulimit -l 64; " + connecting + quietly),
           0,
           {"memlock alpha GPU0 sim0:1 <-> beta GPU0 sim0:1",
            "limited to 64 KiB", "ulimit -l unlimited", "alpha exited with 2"});
}

TEST_F(nodes, name_that_limit_where_ucx_cannot_even_start)
{
    expect(on("--gpus=1 --fault=ibv_create_cq",
              "ulimit -l 64; " + listening + "2>&1", connecting + quietly),
           0,
           {"memlock alpha Cause locked memory is limited to 64 KiB, and UCX "
            "does not start",
            "alpha exited with 2"});
}

TEST_F(nodes, name_the_gpus_whose_copy_fails)
{
    expect(on("--gpus=2 --nics=0 --fault=copy:min-size=1M", listening + "2>&1",
              connecting + quietly),
           0,
           {"transfer-failed alpha GPU0 <-> alpha GPU1",
            "Likewise beta GPU0 <-> beta GPU1", "a put of pool memory failed",
            "no-rail alpha", "alpha exited with 2"});
}

TEST_F(nodes, name_a_node_that_lacks_the_plugin)
{
    const outcome result =
        on("--gpus=1", listening + "2>&1",
           "UCX_ROCM_DMABUF_ENABLE=n " + connecting + quietly);
    expect(result, 0, {"disabled beta Cause", "alpha exited with 2"});
    EXPECT_EQ(result.count("disabled"), 1) << result.output;
}

TEST_F(nodes, pair_up_under_open_mpi_and_blame_the_end_that_a_fault_follows)
{
    if (*OPENMPI_PREFIX == '\0') {
        GTEST_SKIP() << "configure has not found Open MPI";
    }
    const outcome result =
        under(OPENMPI_PREFIX "/bin/mpiexec --allow-run-as-root --oversubscribe "
                             "--bind-to none",
              "OMPI_COMM_WORLD_RANK", "--nic-wire=good,good,corrupt,good", "");
    expect(result, 0,
           {"Listening on 127.0.0.1:", "node0 <-> node1 dma-buf",
            "node3 <-> node0 dma-buf", "Suspect node2 GPU0 sim2:1",
            "broken: 1 problem, with 4 of 4", "alpha exited with 2"});
}

TEST_F(nodes, pair_up_under_mpich)
{
    if (*MPICH_PREFIX == '\0') {
        GTEST_SKIP() << "configure has not found MPICH";
    }
    const outcome result =
        under(MPICH_PREFIX "/bin/mpiexec -launcher fork -localhost 127.0.0.1",
              "PMI_RANK", "", "--json");
    expect(result, 0, {"alpha exited with 0"});
    EXPECT_EQ(result.count("\"schema\""), 1);
    words pairs;
    json report = json_in(result.output);
    for (json &rail : report["rails"]) {
        pairs.push_back(join(
            {rail["ends"][0]["node"], rail["ends"][1]["node"], rail["path"]},
            " "));
    }
    EXPECT_EQ(pairs, (words{"node0 node1 dma-buf", "node2 node3 dma-buf",
                            "node1 node2 dma-buf", "node3 node0 dma-buf"}));
}

TEST_F(nodes, meet_in_any_number_without_a_launcher)
{
    expect(on("--gpus=1",
              connecting + quietly + " & " + listening + "--nodes=3 2>&1",
              connecting + "2>&1"),
           0,
           {"in 3 rail tests on 3 nodes", "alpha exited with 0",
            "healthy; the listening node has the report",
            "beta exited with 0"});
}

// The third task never starts, and a caller of another job takes no place.
TEST_F(nodes, pair_up_by_the_variables_of_srun)
{
    const std::string task =
        "export SLURM_JOB_ID=10000 SLURM_STEP_NUM_TASKS=3 "
        "SLURM_STEP_NODELIST='10.0.0.[1-3]'; SLURM_STEP_ID=0 SLURM_PROCID=";
    expect(on("--gpus=1", task + "0 \"$check\" --timeout=8 2>&1",
              task + "1 \"$check\" & SLURM_PROCID=2 \"$check\" "
                     "--connect=10.0.0.1:20000 2>&1; wait $!"),
           0,
           {"Listening on 10.0.0.1:20000", "belongs to another run",
            "GPU0 sim0:1 GPU0 sim0:1 dma-buf", "only 2 of 3 nodes",
            "missing ranks: 2", "alpha exited with 3", "beta exited with 3"});
}

TEST_F(nodes, listen_on_one_address_for_a_bounded_time)
{
    expect(on("",
              listening +
                  "--timeout=2 --json 2>&1 & until ss -Hltn | grep 7000; "
                  "do sleep 0.05; done; wait $!",
              "true"),
           0,
           {" 10.0.0.1:7000 0.0.0.0:*",
            "no other node connected to 10.0.0.1:7000 in 2 s",
            "\"code\": \"no-meeting\"", "alpha exited with 3"});
    expect(on("", "\"$check\" --listen=10.0.0.2:7000 2>&1",
              connecting + "--timeout=1 2>&1"),
           0,
           {"cannot listen on 10.0.0.2:7000", "alpha exited with 3",
            "cannot connect to 10.0.0.1:7000", "beta exited with 3"});
}

TEST_F(nodes, refuse_a_caller_that_is_no_check)
{
    const std::pair<std::string, std::string> callers[] = {
        {"echo 'GET / HTTP/1.1'", "sent bytes that are not those of"},
        {"echo rocm-dmabuf-check 2", "runs another version"},
        {"echo rocm-dmabuf-check 1; echo '{\"hello\":7}'", "sent a malformed"},
        {"true", "was silent for 10 s"}};
    for (const auto &[speech, complaint] : callers) {
        expect(on("", listening + "2>&1",
                  join({call, "{", speech, "; } >&3; cat <&3", quietly}, " ")),
               0, {"alpha: 10.0.0.2:", complaint, "alpha exited with 3"});
    }
}

TEST_F(nodes, report_a_peer_of_another_version_that_vanishes_in_a_test)
{
    check::description node;
    node.plugin_version = "0.1.0";
    node.can_move = true;
    node.gpus = {0};
    node.rails.resize(1);
    node.rails[0].is_up = true;
    const auto say = [](const check::message &told) {
        return "echo " + shell_quote(encode(told)) + "; ";
    };
    const auto await = [](const std::string &word) {
        return "until read -r line && [[ $line == *" + word + "* ]]; do " +
               "echo " + shell_quote(encode(check::signal{check::alive})) +
               "; done; ";
    };
    expect(on("--gpus=1", listening + "2>&1",
              call + "{ echo rocm-dmabuf-check 1; " +
                  say(check::hello{"", "old\033[2J"}) + await("describe") +
                  say(node) + say(check::outcome{}) + await("introduction") +
                  say(check::turn{}) + await("cancel") + "} <&3 >&3"),
           0,
           {"node-lost old?[2J Cause it closed the connection",
            "versions differ: 0.1.0 on old?[2J; " PACKAGE_VERSION " on alpha",
            "0 of 1 rail test complete", "alpha exited with 3"});
}

TEST_F(nodes, leave_a_listener_that_is_silent)
{
    expect(
        on("",
           "exec 4< <(exec " + listening + "2>&1); stopped=$!; read -u 4; " +
               "kill -STOP $stopped; " + connecting +
               "--timeout=1 2>&1; status=$?; kill -KILL $stopped; exit $status",
           "true"),
        0, {"10.0.0.1:7000 was silent for 1 s", "alpha exited with 3"});
}

TEST_F(nodes, get_a_usage_error_that_names_its_cause)
{
    const std::pair<std::string, std::string> mistakes[] = {
        {"", "it takes two nodes"},
        {"--listen=7000", "--listen=7000: expected ADDRESS:PORT"},
        {"--connect=::1:7000", "expected ADDRESS:PORT"},
        {"--connect=a:70000", "expected a port up to 65535"},
        {"--listen=a:1 --connect=a:1", "not both"},
        {"--listen=a:1 --nodes=1", "expected a number from 2 to"},
        {"--connect=a:1 --timeout=-1", "--timeout=-1: expected a number"}};
    for (const auto &[words, complaint] : mistakes) {
        expect(on("", "\"$check\" " + words + " 2>&1", "true"), 0,
               {complaint, "alpha exited with 64"});
    }
}

} // namespace
} // namespace rocm_dmabuf::info
