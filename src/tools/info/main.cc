// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/early_start.h"
#include "tools/info/print.h"
#include "uct/abi/version.h"
#include "util/error.h"

#include <getopt.h>
#include <sysexits.h>

#include <array>
#include <csignal>
#include <cstdio>

namespace rocm_dmabuf::info {

namespace {

constexpr const char *program = "rocm-dmabuf-info";

constexpr const char *help_text =
    R"help(Usage: rocm-dmabuf-info [--self-test] [--json]
       rocm-dmabuf-info --env
Show whether UCX uses the rocm_dmabuf plugin, how each RDMA NIC reaches each
AMD GPU (dma-buf, peermem or staging), why, and how to do better.

  --self-test  also move and verify bytes over each GPU and NIC pair
  --json       print the report as JSON
  --env        print shell commands that activate the plugin:
                 eval "$(rocm-dmabuf-info --env)"
  --help       print this text
  --version    print the version

UCX is the first in LD_LIBRARY_PATH, else the one it was built with, else the
system's.

Exit status:
  0   zero-copy: every NIC that UCX uses has dma-buf or peermem
  1   degraded: data passes through host memory, or there is no RDMA NIC
  2   broken: the plugin is not in use, there is no GPU, or a transfer failed
  64  wrong usage
)help";

struct options {
    bool self_test = false;
    bool json = false;
    bool env = false;
    bool help = false;
    bool version = false;
};

/// Prints the cause if the command line is wrong.
std::optional<options> parse_options(int argc, char **argv)
{
    const std::array<option, 6> known = {{
        {"self-test", no_argument, nullptr, 's'},
        {"json", no_argument, nullptr, 'j'},
        {"env", no_argument, nullptr, 'e'},
        {"help", no_argument, nullptr, 'h'},
        {"version", no_argument, nullptr, 'V'},
        {},
    }};
    options given;
    int letter = 0;
    while ((letter = getopt_long(argc, argv, "h", known.data(), nullptr)) >=
           0) {
        if (letter == '?') {
            return std::nullopt;
        }
        given.self_test |= letter == 's';
        given.json |= letter == 'j';
        given.env |= letter == 'e';
        given.help |= letter == 'h';
        given.version |= letter == 'V';
    }
    if (optind < argc) {
        std::fprintf(stderr, "%s: unexpected argument '%s'\n", program,
                     argv[optind]);
        return std::nullopt;
    }
    if (given.env && (given.json || given.self_test)) {
        std::fprintf(stderr, "%s: --env goes with no other option\n", program);
        return std::nullopt;
    }
    return given;
}

void print_result(const std::string &text)
{
    if (::dprintf(result_fd(), "%s", text.c_str()) < 0) {
        throw errno_error("standard output");
    }
}

std::string activation_commands()
{
    const activation plugin = examine_ucx().plugin;
    if (plugin.exports.empty()) {
        const problem &trouble = plugin.problems.front();
        throw std::runtime_error(trouble.cause + "; " + trouble.remedy);
    }
    return join(plugin.exports, "\n") + '\n';
}

int run(const options &given)
{
    if (given.help) {
        print_result(help_text);
    } else if (given.version) {
        print_result(std::string(program) +
                     " " PACKAGE_VERSION " (built for UCX " +
                     uct::abi::known_releases + ")\n");
    } else if (given.env) {
        print_result(activation_commands());
    } else {
        const report found = examine_machine(given.self_test);
        const verdict result = judge(found);
        print_result(given.json ? as_json(found, result)
                                : as_text(found, result));
        return static_cast<int>(result.status);
    }
    return EX_OK;
}

} // namespace

} // namespace rocm_dmabuf::info

int main(int argc, char **argv)
{
    using namespace rocm_dmabuf::info;
    // If the caller ignores it, a child's crash could not be seen.
    std::signal(SIGCHLD, SIG_DFL);
    try {
        if (const auto given = parse_options(argc, argv)) {
            return run(*given);
        }
        std::fprintf(stderr, "Try '%s --help'.\n", program);
        return EX_USAGE;
    } catch (const std::exception &problem) {
        std::fprintf(stderr, "%s: %s\n", program, problem.what());
        return static_cast<int>(health::broken);
    }
}
