// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/peer_process.h"

#include "util/error.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>

namespace rocm_dmabuf::info {

void channel::send(const std::string &message) const
{
    if (::send(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL) <
        0) {
        throw errno_error("cannot reach the other process");
    }
}

std::string channel::receive() const
{
    constexpr size_t longest = 128 * 1024;
    std::string message(longest, '\0');
    const ssize_t size = ::recv(socket_.get(), message.data(), longest, 0);
    if (size <= 0) {
        throw std::runtime_error("the other process has ended");
    }
    message.resize(size);
    return message;
}

bool channel::has_news() const
{
    pollfd readable = {socket_.get(), POLLIN, 0};
    return ::poll(&readable, 1, 0) > 0;
}

void run_with_peer(const std::function<void(const channel &)> &ours,
                   const std::function<void(const channel &)> &theirs)
{
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) !=
        0) {
        throw errno_error("cannot open a channel to a second process");
    }
    unique_fd our_end(ends[0]);
    unique_fd their_end(ends[1]);
    const pid_t peer = ::fork();
    if (peer < 0) {
        throw errno_error("cannot start a second process");
    }
    if (peer == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);
        our_end.reset();
        const int socket = their_end.get();
        const channel parent(std::move(their_end));
        try {
            theirs(parent);
        } catch (const std::exception &failure) {
            const std::string_view cause = failure.what();
            ::send(socket, cause.data(), cause.size(), MSG_NOSIGNAL);
        }
        ::_exit(EXIT_SUCCESS);
    }
    their_end.reset();
    ours(channel(std::move(our_end)));
    ::waitpid(peer, nullptr, 0);
}

} // namespace rocm_dmabuf::info
