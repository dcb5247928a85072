// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Usage: own_network COMMAND...
//
// Runs a command in a network namespace that has only loopback, for programs
// that listen on every interface.

#include "support/rank.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstdio>

namespace {

using rocm_dmabuf::unique_fd;

bool write_file(const char *path, const std::string &text)
{
    const unique_fd file(open(path, O_WRONLY | O_CLOEXEC));
    return write(file.get(), text.data(), text.size()) > 0;
}

std::string identity_map(unsigned id)
{
    return std::to_string(id) + " " + std::to_string(id) + " 1";
}

bool enter_namespace()
{
    const std::string users = identity_map(geteuid());
    const std::string groups = identity_map(getegid());
    return unshare(CLONE_NEWNET) == 0 ||
           (unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 &&
            write_file("/proc/self/setgroups", "deny") &&
            write_file("/proc/self/uid_map", users) &&
            write_file("/proc/self/gid_map", groups));
}

bool start_loopback()
{
    const unique_fd control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    ifreq request{};
    std::strcpy(request.ifr_name, "lo");
    request.ifr_flags = IFF_UP | IFF_LOOPBACK;
    return ioctl(control.get(), SIOCSIFFLAGS, &request) == 0;
}

} // namespace

int main(int argc, char **argv)
{
    if (argc < 2) {
        std::fputs("Usage: own_network COMMAND...\n", stderr);
        return 2;
    }
    if (!enter_namespace() || !start_loopback()) {
        std::perror("needs a network namespace");
        return rocm_dmabuf::test::skip_status;
    }
    execvp(argv[1], argv + 1);
    std::perror(argv[1]);
    return 127;
}
