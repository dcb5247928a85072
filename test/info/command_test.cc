// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "path/fake_root.h"
#include "tools/info/words.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstdio>

namespace rocm_dmabuf::info {
namespace {

constexpr const char *built_tool = BUILD_DIR "/src/tools/info/rocm-dmabuf-info";
constexpr const char *simulator = BUILD_DIR "/src/sim/rocm-dmabuf-sim";

struct outcome {
    int status = -1;
    std::string output;

    size_t count(const std::string &part) const
    {
        size_t found = 0;
        for (size_t at = output.find(part); at != std::string::npos;
             at = output.find(part, at + 1)) {
            ++found;
        }
        return found;
    }
};

/// Runs shell commands, without the caller's UCX settings, with the program
/// in $tool.
outcome run(const std::string &commands)
{
    const std::string script =
        "unset $(env | sed -n 's/^\\(UCX_[A-Z0-9_]*\\)=.*/\\1/p') LD_PRELOAD; "
        "export ASAN_OPTIONS=verify_asan_link_order=0:$ASAN_OPTIONS; tool=" +
        shell_quote(built_tool) + "; " + commands;
    outcome result;
    FILE *shell = ::popen(script.c_str(), "r");
    if (shell == nullptr) {
        throw errno_error("popen");
    }
    for (int c = std::fgetc(shell); c != EOF; c = std::fgetc(shell)) {
        result.output += static_cast<char>(c);
    }
    result.status = WEXITSTATUS(::pclose(shell));
    return result;
}

void expect(const outcome &result, int status, const words &parts)
{
    EXPECT_EQ(result.status, status) << result.output;
    for (const std::string &part : parts) {
        EXPECT_PRED_FORMAT2(testing::IsSubstring, part, result.output);
    }
}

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
    expect(run(tool), 2, {"UCX cannot be loaded", root.path(), "Kernel"});

    const outcome env = run(tool + " --env 2>/dev/null");
    EXPECT_EQ(env.status, 2);
    EXPECT_EQ(env.output, "");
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

    static outcome self_test(const std::string &machine,
                             const std::string &settings = "")
    {
        return run(activate() + settings + " " + tool_on(machine) +
                   "--self-test");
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

TEST_F(simulated, says_how_to_load_the_plugin)
{
    const bool searches = std::string(UCX_SERIES) >= "1.22";
    expect(run(tool_on("") + "--self-test"), 2,
           {"not loaded", "dma-buf, PCI distance", "self-test not run",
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
    expect(run("export UCX_ROCM_DMABUF_ENABLE=no UCX_TLS=rc UCX_MODULES=ib; " +
               std::string(activate_now) + tool_on("--gpus=1")),
           0, {"active, with rocm_copy and rocm_ipc"});
}

TEST_F(simulated_nic, reads_settings_from_ucx_conf)
{
    const test::fake_root root;
    root.write("/ucx.conf", "UCX_ROCM_COPY_DMABUF=no\n");
    expect(self_test("--gpus=1 --peermem=yes",
                     "UCX_CONFIG_DIR=" + shell_quote(root.path())),
           0, {"peermem, PCI", "UCX_ROCM_COPY_DMABUF=no", "self-test passed"});
}

TEST_F(simulated_nic, knows_that_ucx_can_forbid_gpu_direct)
{
    expect(
        self_test("--gpus=1", "UCX_IB_GPU_DIRECT_RDMA=no"), 1,
        {"staging, PCI", "self-test passed", "unset UCX_IB_GPU_DIRECT_RDMA"});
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
           0, {R"(/it's$x\"\ufffd/uct/.libs/libuct_rocmdmabuf.so.0")"});
}

TEST_F(simulated_nic, self_test_proves_dmabuf_on_capable_kernels)
{
    for (const auto &[machine, evidence] :
         {std::pair{"current", "CONFIG_PCI_P2PDMA=y in /boot/config-"},
          {"linux-7.2", "always has move notification"},
          {"container", "and in a trial, buffers stayed in VRAM"}}) {
        const outcome result = self_test(std::string("--machine=") + machine);
        expect(result, 0, {evidence, "dma-buf, PCI distance switch"});
        EXPECT_EQ(result.count("self-test passed"), 2U) << result.output;
    }
}

TEST_F(simulated_nic, self_test_proves_each_nics_own_path)
{
    const outcome result =
        self_test("--gpus=1 --nics=3 --nic-dmabuf=yes,no --peermem=no,yes,no "
                  "--peermem-sysfs=none");
    expect(result, 1,
           {"dma-buf, PCI", "peermem, PCI", "staging, PCI",
            "sim2 reaches GPU memory only through the host"});
    EXPECT_EQ(result.count("self-test passed"), 3U) << result.output;
}

TEST_F(simulated_nic, kernel_without_p2pdma_is_degraded_either_way)
{
    const char *machine = "--gpus=1 --machine=no-p2pdma";
    expect(self_test(machine), 1,
           {"staging, PCI", "self-test passed", "with CONFIG_PCI_P2PDMA=y"});
    expect(self_test(machine, "UCX_ROCM_COPY_DMABUF=yes"), 1,
           {"dma-buf, PCI", "self-test passed", "moves buffers out of VRAM"});
}

TEST_F(simulated_nic, always_makes_the_trial)
{
    const auto on = [](const std::string &machine) {
        return run(activate() + tool_on(machine));
    };
    expect(on(""), 0, {"stays in VRAM yes: in a trial"});
    expect(on("--machine=mi300a"), 0, {"stays in VRAM yes: an APU"});
    expect(on("--machine=container-no-p2pdma"), 1,
           {"stays in VRAM no: in a trial", "staging, PCI",
            "boot a kernel with CONFIG_PCI_P2PDMA=y"});
    // The files say yes here, so a job would use dma-buf.
    expect(on("--host-bridge=untrusted"), 1,
           {"dma-buf, PCI", "moves buffers out of VRAM", "0000:c2:00.0"});
}

TEST_F(simulated_nic, tells_of_the_double_count)
{
    const std::string ionic = "--gpus=1 --machine=ubuntu-24.04-ionic";
    expect(self_test(ionic), 0,
           {"peermem, PCI", "amdgpu-dkms 6.16.13 counts pinned VRAM twice",
            "self-test passed"});
    expect(run(activate() + tool_on(ionic + " --peermem=no") + "--json"), 0,
           {R"("amdgpu_dkms": "6.16.13")", R"("vram_cost": "sim0: )",
            "only 8.0 GiB of a GPU's 16.0 GiB"});
}

TEST_F(simulated_nic, self_test_notices_a_fallback_and_a_failure)
{
    expect(self_test("--gpus=1 --peermem=yes --fault=export"), 1,
           {"used peermem, not dma-buf"});
    expect(self_test("--gpus=1 --fault=ibv_create_qp"), 2,
           {"self-test FAILED"});
}

TEST_F(simulated, works_without_a_nic_or_a_gpu)
{
    expect(self_test("--nics=0"), 1, {"without an RDMA NIC", "GPU 1"});
    expect(self_test("--gpus=0"), 2, {"no GPU", "sim0 accepts dma-bufs"});
    expect(self_test("--gpus=1", "UCX_NET_DEVICES=lo"), 1,
           {"UCX uses none of the RDMA NICs"});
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
           {"to GPU 1      dma-buf, PCI distance switch, self-test passed"});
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
            " -- env UCX_ROCM_COPY_DMABUF=no UCX_LOG_LEVEL=debug \"$tool\" "
            "--json 2>/dev/null");
    ASSERT_EQ(result.status, 0) << result.output;
    EXPECT_EQ(result.output.substr(0, 17), "{\n  \"schema\": 1,\n");
    EXPECT_EQ(result.output.substr(result.output.size() - 3), "\n}\n");
    expect(run("cat " + counters), 0, {"\"gpu.exports\": 0,"});
}

} // namespace
} // namespace rocm_dmabuf::info
