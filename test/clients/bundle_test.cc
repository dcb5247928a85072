// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// rocm-dmabuf-bundle, on a bundle that is made from the UCX we were built for.

#include "clients/programs.h"
#include "path/fake_root.h"
#include "support/job.h"
#include "support/other_ucx.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace rocm_dmabuf::test {
namespace {

namespace fs = std::filesystem;

const char *const tool = BUILD_DIR "/src/rocm-dmabuf-bundle";
const char *const info = info_program;

// Runs the command, and expects one line of its output to match.
void expect_tool(const strings &arguments, int status,
                 const std::string &message)
{
    strings command{"sh", "-c", "\"$@\"; echo status $?", "sh", tool};
    command.insert(command.end(), arguments.begin(), arguments.end());
    job()
        .without_plugin()
        .logs(message, 1)
        .logs("^status " + std::to_string(status) + "$", 1)
        .output_of(command);
}

TEST(bundle_usage, is_explained)
{
    expect_tool({"--help"}, 0, "^Usage: rocm-dmabuf-bundle");
    expect_tool({}, 2, "no folder given; try --help");
    expect_tool({"--force", "."}, 2, "unknown option --force");
    expect_tool({"one", "two"}, 2, "more than one folder");
    expect_tool({BUILD_DIR "/config.h"}, 1, "is not a folder");
}

class bundle : public testing::Test {
protected:
    void SetUp() override
    {
        std::string name = test_program("a bundle.XXXXXX");
        ASSERT_NE(mkdtemp(name.data()), nullptr);
        folder_ = name;
        make_from(UCX_LIBDIR);
    }

    void make_from(const std::string &libdir) const
    {
        fs::remove_all(folder_);
        job().without_plugin().output_of(
            {SOURCE_DIR "/test/clients/make-bundle", libdir,
             test_program(".libs/wheel_client.so"), folder_});
    }

    void TearDown() override { fs::remove_all(folder_); }

    void install(int status, const std::string &message) const
    {
        expect_tool({std::string("--plugin=") + plugin_file, folder_}, status,
                    message);
    }

    // The client starts jobs of its own, and so needs no machine from us.
    void run_client(const std::string &name) const
    {
        const std::optional<std::string> output =
            job()
                .without_plugin()
                .env("WHEEL_CLIENT", folder_ / "client.so")
                // Else UCX adds the modules of the installation that it was
                // copied from.
                .env("UCX_MODULE_DIR", folder_ / "ucx")
                .output_of({test_program("load_locally"),
                            "--gtest_filter=wheel." + name});
        if (output && count_lines(*output, "SKIPPED") != 0) {
            GTEST_SKIP() << *output;
        }
        EXPECT_EQ(count_lines(output.value_or(""), "PASSED.* 1 test"), 1);
    }

    /// The job has no plugin, so only the bundle's own can serve.
    void expect_verdict(int status, const std::string &line) const
    {
        job()
            .without_plugin()
            .over_nic()
            .machine({"--gpus=1"})
            .env("UCX_TLS", "rc,rocm")
            .env("UCX_MODULE_DIR", folder_ / "ucx")
            .logs(line, 1)
            .logs("^status " + std::to_string(status) + "$", 1)
            .output_of({"sh", "-c", "\"$@\"; echo status $?", "sh", info,
                        "--self-test", "--bundle=" + folder_.string()});
    }

    std::map<fs::path, size_t> fingerprints() const
    {
        std::map<fs::path, size_t> files;
        for (const auto &entry : fs::recursive_directory_iterator(folder_)) {
            files[entry] =
                entry.is_directory()
                    ? 0
                    : std::hash<std::string>()(content_of(entry.path()));
        }
        return files;
    }

    fs::path libucp() const { return folder_ / "libucp-0badcafe.so.0.0.0"; }

    fs::path libuct() const { return folder_ / "libuct-0badcafe.so.0.0.0"; }

    fs::path folder_;
};

TEST_F(bundle, carries_gpu_memory_across_the_nic)
{
    install(0, "^Installed ");
    run_client("crosses_the_nic");
    run_client("takes_the_nearest_nic");
}

TEST_F(bundle, carries_gpu_memory_inside_the_node_after_a_move)
{
    install(0, "^Installed ");
    const fs::path moved = folder_.string() + ".moved";
    fs::rename(std::exchange(folder_, moved), moved);
    run_client("stays_inside_the_node");
}

TEST_F(bundle, is_changed_once_and_can_be_changed_back)
{
    // Installers link files from their caches, which must stay as they are.
    fs::create_hard_link(libucp(), folder_ / "cached");
    const auto stock = fingerprints();
    install(0, "^Installed ");
    const auto installed = fingerprints();
    EXPECT_EQ(installed.size(), stock.size() + 1);
    EXPECT_EQ(installed.at(folder_ / "cached"), stock.at(libucp()));
    install(0, "is up to date$");
    EXPECT_EQ(fingerprints(), installed);

    expect_tool({"--remove", folder_}, 0, "^Removed ");
    EXPECT_EQ(fingerprints().size(), stock.size());
    run_client("has_no_plugin");
    expect_tool({"--remove", folder_}, 0, "^The plugin is not in ");
}

TEST_F(bundle, is_called_healthy_only_with_the_plugin_in_it)
{
    expect_verdict(2, "remedy +rocm-dmabuf-bundle '.*/a bundle\\.");
    install(0, "^Installed ");
    expect_verdict(0, "passed: 2 by dma-buf, 1 by rocm_ipc$");
    std::ofstream(folder_ / "ucx/libuct_rocmdmabuf.so.0.0.0", std::ios::app)
        << '\0';
    expect_verdict(0, "^Warning +the wheel has another build of the plugin");
    fs::remove(libucp());
    expect_verdict(2, "^Problem +UCX cannot be loaded: there is no");
}

TEST_F(bundle, is_what_the_check_between_nodes_can_run_on)
{
    const char *const check = BUILD_DIR "/src/tools/check/rocm-dmabuf-check";
    install(0, "^Installed ");
    job()
        .without_plugin()
        .over_nic()
        .quick_start()
        .machine({"--gpus=1"})
        .env("UCX_TLS", "^tcp")
        .env("UCX_MODULE_DIR", folder_ / "ucx")
        .logs("^GPU0 sim0:1 +GPU0 sim0:1 +dma-buf ", 1)
        .output_of({test_program("own_network"), "sh", "-c",
                    R"("$@" --connect=127.0.0.1:7000 >/dev/null &
                       "$@" --listen=127.0.0.1:7000)",
                    "sh", check, "--bundle=" + folder_.string()});
}

/// The shell script of the manifest's readiness probe.
std::string readiness_probe()
{
    const std::string page = content_of(SOURCE_DIR "/docs/guide/containers.md");
    const std::string opening = "- |\n";
    const size_t start =
        page.find(opening, page.find("readinessProbe:")) + opening.size();
    return page.substr(start, page.find("periodSeconds:", start) - start);
}

TEST_F(bundle, is_ready_for_kubernetes_on_a_healthy_node_alone)
{
    install(0, "^Installed ");
    std::string probe = readiness_probe();
    const std::string in_image = "/opt/nixl.libs";
    probe.replace(probe.find(in_image), in_image.size(), "\"$0\"");
    const auto on = [&](const strings &node) {
        return job()
            .without_plugin()
            .over_nic()
            .quick_start()
            .machine({"--gpus=1"})
            .machine(node)
            .env("UCX_TLS", "^tcp")
            .env("UCX_MODULE_DIR", folder_ / "ucx")
            .env("UCX_ROCM_DMABUF_METRICS_DIR", folder_ / "missing")
            .env("PATH", fs::path(info).parent_path().string() + ":" +
                             std::getenv("PATH"));
    };
    const strings command{"sh", "-c", R"(sh -c "$0" "$1" && echo ready || :)",
                          probe, folder_};
    const std::string full = "--fault=hsa_amd_memory_pool_allocate";
    for (const strings &healthy : std::vector<strings>{
             {},
             {full},
             {full, "--machine=old-peermem", "--peermem-sysfs=none"}}) {
        on(healthy).logs("^ready$", 1).output_of(command);
    }
    for (const auto &[sick, report] : std::map<strings, std::string>{
             {{"--nic-dmabuf=no"}, "^Problem +sim0: GPU memory is staged"},
             {{full, "--nic-link=down"}, "^Status +degraded"},
             {{"--gpus=2", "--nics=2", "--nic-link=up,down"},
              "^Problem +sim1 of GPU1: port 1 is DOWN"},
             {{"--gpus=0"}, "^Status +broken"}}) {
        on(sick).logs("^ready$", 0).logs(report, 1).output_of(command);
    }
}

TEST_F(bundle, needs_patchelf_only_if_its_ucx_does_not_look_for_plugins)
{
    const fs::path programs = folder_ / "bin";
    const std::string link_all_but_patchelf =
        R"(mkdir "$0" && for name in cmp dirname grep install mkdir mktemp mv realpath rm; do )"
        R"(ln -s "`command -v $name`" "$0"; done; PATH=$0 "$@" || :)";
    job()
        .without_plugin()
        .logs(ucx_minor() >= 22 ? "^Installed " : "patchelf is needed", 1)
        .output_of({"sh", "-c", link_all_but_patchelf, programs, tool,
                    std::string("--plugin=") + plugin_file, folder_});
}

TEST_F(bundle, that_is_too_old_is_left_alone)
{
    std::ofstream(libuct()) << "uct_query_components";
    const auto before = fingerprints();
    install(1, "has a UCX before 1\\.16");
    EXPECT_EQ(fingerprints(), before);
}

TEST_F(bundle, that_is_unusable_is_refused)
{
    expect_tool({"--plugin=" + (folder_ / "absent").string(), folder_}, 1,
                "there is no plugin at ");
    expect_tool({"--plugin=" BUILD_DIR "/config.h", folder_}, 1,
                "is not a UCX module");
    std::ofstream(libucp()) << "no library";
    install(1, "cannot tell the UCX version");
    fs::copy(libucp(), folder_ / "libucp-12345678.so.0.0.0");
    install(1, "more than one libucp");
    expect_tool({folder_ / "ucx"}, 1, "is not a bundle of UCX");
}

TEST_F(bundle, needs_no_change_for_a_plugin_that_a_setting_names)
{
    run_client("is_served_by_a_preloaded_plugin");
    if (ucx_minor() >= 22) {
        run_client("is_served_from_the_plugin_path");
    }
}

TEST_F(bundle, shares_a_process_with_another_ucx)
{
    run_client("keeps_the_plugin_when_a_second_ucx_starts");
    install(0, "^Installed ");
    run_client("uses_its_own_plugin_after_another_ucx_has_started");
}

TEST_F(bundle, is_served_in_every_other_version)
{
    if (other_ucx_prefixes().empty()) {
        GTEST_SKIP() << "ROCM_DMABUF_TEST_OTHER_UCX is not set";
    }
    for (const std::string &prefix : other_ucx_prefixes()) {
        SCOPED_TRACE(prefix);
        make_from(prefix + "/lib");
        install(0, "^Installed ");
        run_client("of_an_older_ucx_stays_inside_the_node");
        expect_verdict(0, "passed: 2 by dma-buf, 1 by rocm_ipc$");
    }
}

} // namespace
} // namespace rocm_dmabuf::test
