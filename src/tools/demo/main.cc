// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/demo/transfer.h"
#include "util/error.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace rocm_dmabuf::demo {
namespace {

constexpr const char *help_text = R"(Usage: rocm-dmabuf-demo [--two-nodes]
Read the scattered blocks of a KV cache from one process's GPU memory into
another's through UCP, say which path they took, and check every byte.

  --two-nodes  make the processes look like two nodes to UCX, so that it uses
               the network. Needs "unshare --map-root-user" in front.
  --help, --version

The plugin must be active. Without an AMD GPU, run this under rocm-dmabuf-sim.
)";

/// Not for users: marks the second process, whose channel is standard input.
constexpr const char *decode_option = "--decode";

/// UCX tells nodes apart by their boot id.
void become_another_node()
{
    if (unshare(CLONE_NEWNS) != 0 ||
        mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount("/proc/sys/kernel/random/uuid", "/proc/sys/kernel/random/boot_id",
              nullptr, MS_BIND, nullptr) != 0) {
        throw errno_error("--two-nodes needs a mount namespace, which "
                          "\"unshare --map-root-user\" allows");
    }
}

/// Returns the exit status.
int attempt(const std::function<void()> &work)
{
    try {
        work();
        return EXIT_SUCCESS;
    } catch (const std::exception &failure) {
        // The process that stopped first has said why.
        if (!has_kind(failure, error_kind::peer_gone)) {
            std::fprintf(stderr, "rocm-dmabuf-demo: %s\n", failure.what());
        }
        return EXIT_FAILURE;
    }
}

/// Starts the program anew, because UCX reads the boot id as it is loaded.
[[noreturn]] void become_decode(const tools::channel &prefill, bool two_nodes)
{
    if (two_nodes) {
        become_another_node();
    }
    if (dup2(prefill.fd(), STDIN_FILENO) == STDIN_FILENO) {
        execl("/proc/self/exe", "rocm-dmabuf-demo", decode_option, nullptr);
    }
    throw errno_error("starting the decode process");
}

int run_both(bool two_nodes)
{
    tools::peer_process decode([&](const tools::channel &prefill) {
        return attempt([&] { become_decode(prefill, two_nodes); });
    });
    const int prefill_status =
        attempt([&] { run_prefill(decode.connection()); });
    const int status = decode.finish();
    if (WIFSIGNALED(status)) {
        throw std::runtime_error("the decode process died of signal " +
                                 std::to_string(WTERMSIG(status)));
    }
    return status == 0 ? prefill_status : EXIT_FAILURE;
}

} // namespace
} // namespace rocm_dmabuf::demo

int main(int argc, char **argv)
{
    using namespace rocm_dmabuf::demo;

    bool two_nodes = false;
    for (int index = 1; index < argc; ++index) {
        const std::string_view option = argv[index];
        if (option == "--two-nodes") {
            two_nodes = true;
        } else if (option == decode_option) {
            return attempt([] {
                run_decode(rocm_dmabuf::tools::channel(
                    rocm_dmabuf::unique_fd(STDIN_FILENO)));
            });
        } else if (option == "--help") {
            std::fputs(help_text, stdout);
            return EXIT_SUCCESS;
        } else if (option == "--version") {
            std::puts("rocm-dmabuf-demo " PACKAGE_VERSION);
            return EXIT_SUCCESS;
        } else {
            std::fprintf(stderr,
                         "rocm-dmabuf-demo: unknown option %s; try --help\n",
                         argv[index]);
            return 2;
        }
    }
    int status = EXIT_FAILURE;
    attempt([&] { status = run_both(two_nodes); });
    return status;
}
