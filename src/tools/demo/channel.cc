// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/demo/channel.h"

#include "util/error.h"

#include <sched.h>
#include <sys/socket.h>

namespace rocm_dmabuf::demo {

std::pair<channel, channel> channel::create_pair()
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        throw errno_error("socketpair");
    }
    return {channel(unique_fd(ends[0])), channel(unique_fd(ends[1]))};
}

void channel::send(const std::string &message) const
{
    if (::send(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL) <
        0) {
        throw errno_error("writing to the other process");
    }
}

std::string channel::receive(const std::function<void()> &while_waiting) const
{
    constexpr size_t longest_message = 65536;
    std::string message(longest_message, '\0');
    for (;;) {
        const ssize_t length =
            recv(socket_.get(), message.data(), message.size(), MSG_DONTWAIT);
        if (length > 0) {
            message.resize(length);
            return message;
        }
        if (length == 0 || errno == ECONNRESET) {
            throw error(error_kind::peer_gone, "the other process has stopped");
        }
        if (errno != EAGAIN && errno != EINTR) {
            throw errno_error("reading from the other process");
        }
        while_waiting();
        sched_yield();
    }
}

} // namespace rocm_dmabuf::demo
