// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "info/tool.h"
#include "tools/info/test_buffer.h"

namespace rocm_dmabuf::info {
namespace {

TEST(command, has_help_and_version)
{
    expect(run("\"$tool\" --help"), 0,
           {"Usage:", "--self-test", "Exit status"});
    expect(run("\"$tool\" --version"), 0, {PACKAGE_VERSION, "1.16 to 1.23"});
}

TEST(command, names_wrong_usage)
{
    expect(run("\"$tool\" --jason 2>&1"), 64, {"--jason"});
    expect(run("\"$tool\" extra 2>&1"), 64, {"'extra'"});
    expect(run("\"$tool\" --env --json 2>&1"), 64, {"--env"});
    expect(run("\"$tool\" --bundle= 2>&1"), 64, {"--bundle needs a folder"});
}

TEST(command, fails_if_its_output_is_lost)
{
    expect(run("\"$tool\" --version 2>&1 >/dev/full"), 2, {"No space left"});
}

TEST(command, reports_a_ucx_that_cannot_be_loaded)
{
    const test::fake_root root;
    root.write("/libucp.so.0", "not a library");
    const std::string tool =
        "LD_LIBRARY_PATH=" + shell_quote(root.path()) + " \"$tool\"";
    expect(run(tool), 2, {"UCX cannot be loaded", root.path(), "Linux"});

    const outcome env = run(tool + " --env 2>/dev/null");
    EXPECT_EQ(env.status, 2);
    EXPECT_EQ(env.output, "");
}

TEST_F(simulated, says_how_to_load_the_plugin)
{
    const bool searches = !ucx_is_before("1.22");
    expect(run(tool_on("") + "--self-test"), 2,
           {"not loaded", "Path dma-buf", "Self-test moved nothing",
            "Not verified - the paths",
            searches ? "export UCX_PLUGIN_PATH='" : "export LD_PRELOAD='"});
}

TEST_F(simulated, names_each_setting_that_shuts_the_plugin_out)
{
    for (const char *setting :
         {"UCX_ROCM_DMABUF_ENABLE=no", "UCX_TLS=rc,self"}) {
        expect(run(activate() + setting + " " + tool_on("--gpus=1")), 2,
               {std::string(setting) + " shuts the plugin out"});
    }
}

TEST_F(simulated_nic, env_cures_all_settings_at_once)
{
    expect(run("export UCX_TLS=rc UCX_MODULES=ib; " +
               std::string(activate_now) + tool_on("--gpus=1")),
           0, {"active, with rocm_copy and rocm_ipc"});
}

TEST_F(simulated_nic, reads_settings_from_ucx_conf)
{
    const test::fake_root root;
    root.write("/ucx.conf", "UCX_ROCM_COPY_DMABUF = OFF\n");
    expect(
        self_test("--gpus=1 --peermem=yes",
                  "UCX_CONFIG_DIR=" + shell_quote(root.path())),
        0,
        {"Path peermem", "unset UCX_ROCM_COPY_DMABUF", "passed: 1 by peermem"});
}

TEST_F(simulated_nic, names_the_lines_of_ucx_conf_that_have_no_effect)
{
    const test::fake_root root;
    root.write("/ucx.conf", "UCX_ROCM_IPC_MAX_NUM_EPS=inf\n"
                            "export UCX_ROCM_COPY_DMABUF=no\n"
                            "ucx_rocm_dmabuf_ipc=n\n"
                            "UCX_ROCM_DMABUF_SPAN=no\n");
    const std::string settings = "UCX_CONFIG_DIR=" + shell_quote(root.path());
    const auto result = report_of("--gpus=1", "", settings);
    expect(result, 0,
           {"line 2 of", "has no effect: export UCX_ROCM_COPY_DMABUF=no",
            "line 3 of", "with UCX_ROCM_DMABUF_IPC=", "line 4 of",
            "with UCX_ROCM_DMABUF_SPANS="});
    EXPECT_EQ(result.output.find("line 1 of"), std::string::npos);
}

TEST_F(simulated_nic, knows_that_ucx_can_forbid_gpu_direct)
{
    expect(self_test("--gpus=1", "UCX_IB_GPU_DIRECT_RDMA=no"), 1,
           {"Path staging", "passed: 1 by staging",
            "unset UCX_IB_GPU_DIRECT_RDMA"});
}

TEST_F(simulated_nic, works_from_a_moved_copy_in_an_awkward_folder)
{
    const test::fake_root root;
    const std::string top = "/it's$x\"\xff";
    const std::string tool = root.place(top + "/tools/info/rocm-dmabuf-info");
    std::filesystem::copy_file(built_tool, tool);
    std::filesystem::create_symlink(BUILD_DIR "/src/uct",
                                    root.place(top + "/uct"));
    expect(run("tool=" + shell_quote(tool) + "; " + activate_now +
               tool_on("--gpus=1") + "--json"),
           0, {"/it's$x\\\"\ufffd/uct/.libs/libuct_rocmdmabuf.so.0\""});
}

TEST_F(simulated_nic, shows_the_evidence_only_if_asked)
{
    for (const auto &[machine, evidence] :
         {std::pair{"current", "CONFIG_PCI_P2PDMA=y in /boot/config-"},
          {"current", "in VRAM yes: in a trial"},
          {"linux-7.2", "always has move notification"},
          {"container", "and in a trial, buffers stayed in VRAM"},
          {"mi300a", "in VRAM yes: an APU"}}) {
        expect(report_of(std::string("--machine=") + machine, "-v"), 0,
               {evidence});
    }
}

TEST_F(simulated_nic, self_test_proves_each_nics_own_path)
{
    expect(
        self_test("--gpus=1 --nics=3 --nic-dmabuf=yes,no --peermem=no,yes,no "
                  "--peermem-sysfs=none"),
        0,
        {"Path dma-buf peermem staging",
         "Warning sim2: no visible GPU depends on it, but it cannot reach",
         "5 of 5 transfers passed: 2 by dma-buf, 1 by peermem, 1 by staging, 1 "
         "by rocm_ipc",
         "- a range of several buffers: that needs dma-buf"});
}

TEST_F(simulated_nic, self_test_moves_the_bytes_that_it_counts)
{
    const test::fake_root root;
    const std::string file = root.place("/counters");
    expect(report_of("--gpus=2 --partitions=2 --report=" + shell_quote(file),
                     "--self-test -v"),
           0,
           {"9 of 9 transfers passed: 5 by dma-buf, 4 by rocm_ipc",
            "GPU0 to GPU2: arrived by rocm_ipc",
            "a range of several buffers: arrived by dma-buf"});
    // A NIC counts the bytes at each end.
    expect({0, test::content_of(file)}, 0,
           {"\"nic.bytes.dmabuf\": " + std::to_string(2 * 5 * message_size),
            "\"gpu.bytes.d2d\": " + std::to_string(4 * message_size)});
}

TEST_F(simulated_nic, self_test_shows_progress_on_a_terminal_alone)
{
    const std::string command = tool_on("--gpus=1") + "--self-test";
    EXPECT_EQ(run(activate() + command + " 2>&1").count("Self-test 1 of"), 0U);
    if (!test::has_program("script")) {
        GTEST_SKIP() << "script, of util-linux, is not installed";
    }
    expect(
        run(activate() + "export tool; SHELL=/bin/sh script -qec " +
            shell_quote(command) + " /dev/null </dev/null"),
        0,
        {"Self-test 1 of 2: sim0", "Self-test 2 of 2: rocm_ipc\r\033[KStatus"});
}

TEST_F(simulated_nic, tells_of_the_double_count)
{
    expect(report_of("--gpus=1 --machine=ubuntu-24.04-ionic --peermem=no",
                     "--json"),
           0,
           {R"("amdgpu_dkms": "6.16.13")", R"("vram_cost": "sim0: )",
            R"("warnings": [ { "code": "counts-twice")",
            "only 8.0 GiB of a GPU's 16.0 GiB"});
}

TEST_F(simulated_nic, warns_of_what_leaves_the_status_alone)
{
    expect(report_of("--gpus=3 --nics=3 --nic-link=up,down,up", "",
                     "UCX_NET_DEVICES=sim0:1 UCX_TLS=rc,rocm_copy "
                     "UCX_ROCM_DMABUF_SPANS=off UCX_ROCM_DMABUFF=y"),
           0,
           {"sim1: no port is active", "sim2: not used by UCX",
            "Path dma-buf down unused", "GPU2 NODE NODE PIX sim0",
            "rocm_ipc does not carry data", "unset UCX_ROCM_DMABUF_SPANS",
            "Warning unused environment variable: UCX_ROCM_DMABUFF"});
}

TEST_F(simulated_nic, says_so_if_no_vram_is_left_to_try)
{
    expect(report_of("--gpus=1 --fault=hsa_amd_memory_pool_allocate", ""), 0,
           {"- that UCX can register GPU memory: cannot allocate"});
}

TEST_F(simulated_nic, says_so_if_the_trial_tells_nothing)
{
    // An older UCX cannot stage the buffers that then fail to export.
    expect(report_of("--gpus=1 --fault=export", ""),
           ucx_is_before("1.22") ? 2 : 1,
           {"- that registered buffers stay in VRAM"});
}

TEST_F(simulated_nic, names_every_blocker_in_one_remedy)
{
    // An in-tree rocm_ipc would stand in for ours, and fail on that KFD.
    expect(report_of("--machine=debian-13 --kfd-version=1.11 --nic-dmabuf=no",
                     "",
                     "UCX_ROCM_COPY_DMABUF=no UCX_IB_GPU_DIRECT_RDMA=no "
                     "UCX_TLS=^tcp,rocm_ipc"),
           1,
           {"remedy unset UCX_IB_GPU_DIRECT_RDMA", "unset UCX_ROCM_COPY_DMABUF",
            "KFD interface 1.12", "update the NIC's kernel driver",
            "with CONFIG_PCI_P2PDMA=y and CONFIG_DMABUF_MOVE_NOTIFY=y",
            "amdgpu-dkms"});
}

TEST_F(simulated, works_without_a_nic_or_a_gpu)
{
    expect(self_test("--nics=0"), 1, {"without an RDMA NIC", "4 by rocm_ipc"});
    expect(self_test("--gpus=0"), 2, {"no GPU", "moved nothing", "sim0"});
}

TEST_F(simulated_nic, partitions_show_the_address_of_their_gpu)
{
    const outcome result = run(
        activate() + tool_on("--gpus=8 --partitions=8 --nics=2") + "--json");
    expect(result, 0, {"\"index\": 63"});
    EXPECT_EQ(result.count("\"path\": \"dma-buf\""), 128U);
    EXPECT_EQ(result.count("\"distance\": \"switch\""), 16U);
}

TEST_F(simulated_nic, follows_visibility_masks)
{
    expect(self_test("--gpus=2", "ROCR_VISIBLE_DEVICES=1,0"), 0,
           {"GPU1 PIX sim0", "GPU0 X XGMI 0000:c2:00.0", "7 of 7"});
    expect(self_test("--gpus=2", "ROCR_VISIBLE_DEVICES="), 2,
           {"no GPU is visible"});
}

// A child forked under the FUSE thread hangs about once in a hundred runs.
TEST_F(simulated_nic, keeps_a_preloaded_ucx_from_starting_fuse)
{
    const outcome result =
        run(activate() + shell_quote(simulator) +
            " --gpus=1 -- sh -c 'LD_PRELOAD=\"$LD_PRELOAD $1\" "
            "UCX_VFS_ENABLE=y UCX_LOG_LEVEL=debug \"$0\" 2>&1' \"$tool\" " +
            shell_quote(UCX_LIBDIR "/libucs.so.0"));
    expect(result, 0, {"ucs library path"});
    EXPECT_EQ(result.count("vfs_fuse.c"), 0U);
}

TEST_F(simulated_nic, makes_no_export_if_told_so_and_keeps_logs_out_of_the_json)
{
    const test::fake_root root;
    const std::string counters = shell_quote(root.place("/counters"));
    const outcome result =
        run(activate() + shell_quote(simulator) +
            " --gpus=1 --peermem=yes --report=" + counters +
            " -- env UCX_ROCM_COPY_DMABUF=no UCX_TLS=^rocm_ipc "
            "UCX_LOG_LEVEL=debug \"$tool\" "
            "--json 2>/dev/null");
    ASSERT_EQ(result.status, 0) << result.output;
    EXPECT_EQ(result.output.substr(0, 17), "{\n  \"schema\": 1,\n");
    EXPECT_EQ(result.output.substr(result.output.size() - 3), "\n}\n");
    expect(run("cat " + counters), 0, {"\"gpu.exports\": 0,"});
}

} // namespace
} // namespace rocm_dmabuf::info
