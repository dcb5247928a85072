// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The modulefile, loaded by Lmod from an installation that has been moved.

#include "clients/programs.h"
#include "path/fake_root.h"
#include "support/job.h"

#include <gtest/gtest.h>

#include <filesystem>

namespace rocm_dmabuf::test {
namespace {

namespace fs = std::filesystem;

class modulefile : public testing::Test {
protected:
    void SetUp() override
    {
        if (!fs::exists(lmod_)) {
            GTEST_SKIP() << "there is no Lmod at " << lmod_;
        }
        install_under(scratch_.path() + "/moved");
    }

    /// The build is in use, so its binaries are not relinked for installing.
    void install_under(const std::string &root)
    {
        const auto place = [&](const std::string &from, const fs::path &to) {
            fs::create_directories(to.parent_path());
            fs::copy(fs::canonical(from), to);
        };
        plugin_ = root + INSTALLED_LIBDIR "/ucx/libuct_rocmdmabuf.so.0";
        modulefile_ = root + INSTALLED_MODULEFILE;
        place(plugin_file, plugin_);
        place(BUILD_DIR "/src/" PACKAGE_VERSION, modulefile_);
        place(BUILD_DIR "/src/tools/info/rocm-dmabuf-info",
              root + INSTALLED_BINDIR "/rocm-dmabuf-info");
        modules_ = modulefile_.parent_path().parent_path();
    }

    void link_from_site()
    {
        modules_ = scratch_.path() + "/site";
        fs::create_directories(modules_ / "ucx-rocm-dmabuf");
        fs::create_symlink(modulefile_,
                           modules_ / "ucx-rocm-dmabuf" / PACKAGE_VERSION);
    }

    /// A shell that has the command `module`, and then runs the script.
    strings shell(const std::string &script) const
    {
        return {"bash", "-c",
                "export LMOD_IGNORE_CACHE=yes MODULEPATH=$1; "
                "module() { eval \"$(\"$0\" bash \"$@\")\"; }; " +
                    script,
                lmod_, modules_};
    }

    void expect_refusal(const std::string &cause) const
    {
        const std::optional<std::string> output =
            job().without_plugin().output_of(
                shell("module load ucx-rocm-dmabuf 2>&1 | tr -s ' \\n' ' '; "
                      "echo; module load ucx-rocm-dmabuf 2>/dev/null; "
                      "echo status $? ${LD_PRELOAD//*rocmdmabuf*/preloaded}"));
        EXPECT_EQ(count_lines(output.value_or(""), cause), 1);
        EXPECT_EQ(count_lines(output.value_or(""), "^status 1"), 1);
        EXPECT_EQ(count_lines(output.value_or(""), "preloaded"), 0);
    }

    const std::string lmod_ = std::getenv("LMOD_CMD") != nullptr
                                  ? std::getenv("LMOD_CMD")
                                  : "/usr/share/lmod/lmod/libexec/lmod";
    fake_root scratch_;
    fs::path plugin_, modulefile_, modules_;
};

TEST_F(modulefile, activates_the_plugin_through_a_link_in_the_sites_tree)
{
    link_from_site();
    job()
        .without_plugin()
        .over_nic()
        .machine({"--gpus=1"})
        .env("UCX_TLS", "rc,rocm")
        .logs("passed: 2 by dma-buf, 1 by rocm_ipc$", 1)
        .output_of(shell(
            "module load ucx-rocm-dmabuf && rocm-dmabuf-info --self-test"));
}

TEST_F(modulefile, leaves_no_trace_when_it_is_unloaded)
{
    job()
        .without_plugin()
        .logs("^loaded " + plugin_.string(), 1)
        .logs("^as before$", 1)
        .output_of(shell("state() { echo \"$LD_PRELOAD $PATH $MANPATH\"; }; "
                         "export PATH=/usr/bin:/bin MANPATH=/usr/share/man; "
                         "before=$(state); "
                         "module load ucx-rocm-dmabuf; echo loaded $(state); "
                         "module unload ucx-rocm-dmabuf; "
                         "[ \"$(state)\" = \"$before\" ] && echo as before"));
}

TEST_F(modulefile, refuses_a_path_that_cannot_be_preloaded)
{
    install_under(scratch_.path() + "/two words");
    // Lmod itself cannot read a modulefile whose path has a space.
    link_from_site();
    expect_refusal("LD_PRELOAD cannot hold the space or colon in");
}

TEST_F(modulefile, says_so_if_the_plugin_is_gone)
{
    if (fs::exists(INSTALLED_LIBDIR "/ucx/libuct_rocmdmabuf.so.0")) {
        GTEST_SKIP() << "the plugin is installed in the configured prefix";
    }
    fs::remove(plugin_);
    expect_refusal("there is no plugin at ");
}

} // namespace
} // namespace rocm_dmabuf::test
