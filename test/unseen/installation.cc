// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "unseen/installation.h"

#include "support/other_ucx.h"

#include <array>
#include <filesystem>
#include <fstream>

namespace rocm_dmabuf::test::unseen {
namespace {

constexpr int oldest_minor = 16;
constexpr int debian_minor = 18;

std::optional<std::string> oldest_prefix()
{
    for (const std::string &prefix : other_ucx_prefixes()) {
        std::ifstream header(prefix + "/include/uct/api/version.h");
        for (std::string word; header >> word;) {
            if (word == "UCT_VERNO_MINOR" && header >> word &&
                word == std::to_string(oldest_minor)) {
                return prefix;
            }
        }
    }
    return std::nullopt;
}

const char *debian_tree()
{
    return std::getenv("ROCM_DMABUF_TEST_DEBIAN_UCX");
}

} // namespace

void PrintTo(ucx_build value, std::ostream *stream)
{
    constexpr std::array names{"oldest_ucx", "debians_ucx", "this_ucx"};
    *stream << names[static_cast<size_t>(value)];
}

int minor_of(ucx_build ucx)
{
    return std::array{oldest_minor, debian_minor,
                      ucx_minor()}[static_cast<size_t>(ucx)];
}

std::optional<std::string> obstacle_to(ucx_build ucx)
{
    if (on_hardware()) {
        return "needs the simulator's machines";
    }
    if (sanitized) {
        return "a sanitizer changes threads, instructions and libraries";
    }
    if (ucx == ucx_build::oldest && !oldest_prefix()) {
        return "ROCM_DMABUF_TEST_OTHER_UCX names no UCX 1.16";
    }
    if (ucx == ucx_build::debian && debian_tree() == nullptr) {
        return "ROCM_DMABUF_TEST_DEBIAN_UCX names no UCX with a ROCm module";
    }
    if (ucx == ucx_build::built_for &&
        !std::filesystem::exists(UCX_LIBDIR "/ucx/libuct_ib.so.0")) {
        return "this UCX has no IB module";
    }
    return std::nullopt;
}

strings rank_setup::command(int index) const
{
    strings all = environment;
    if (!own_module) {
        all.emplace_back("UCX_MODULES=^rocm");
    }
    if (plugin) {
        all.emplace_back(minor_of(ucx) < 22 ? "LD_PRELOAD=" PLUGIN_DIR
                                              "/libuct_rocmdmabuf.so.0"
                                            : "UCX_PLUGIN_PATH=" PLUGIN_DIR);
    }
    if (ucx == ucx_build::oldest) {
        all.push_back("LD_LIBRARY_PATH=" + *oldest_prefix() + "/lib");
    } else if (ucx == ucx_build::debian) {
        // Its libraries need its C library, and that needs its own loader.
        const std::string libraries =
            std::string(debian_tree()) + "/usr/lib/x86_64-linux-gnu";
        all.insert(all.end(), {libraries + "/ld-linux-x86-64.so.2",
                               "--library-path", libraries});
    }
    all.insert(all.end(), {PROGRAM_DIR "/exchange", std::to_string(index)});
    all.insert(all.end(), words.begin(), words.end());
    return all;
}

} // namespace rocm_dmabuf::test::unseen
