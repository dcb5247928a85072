// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/rank.h"

#include "util/descriptor_passing.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#include <array>
#include <cstdio>

namespace rocm_dmabuf::test {
namespace {

[[noreturn]] void end_rank(const std::string &reason, int status)
{
    std::puts(reason.c_str());
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : status);
}

} // namespace

void give_up(const std::string &reason)
{
    end_rank("giving up: " + reason, 1);
}

void skip_job(const std::string &reason)
{
    end_rank(reason, skip_status);
}

int status_of_this_rank()
{
    if (testing::Test::HasFailure()) {
        return 1;
    }
    return testing::Test::IsSkipped() ? skip_status : 0;
}

void rank::strand(int ended)
{
    end_rank("rank " + std::to_string(ended) + " has ended", stranded_status);
}

std::vector<rank> rank::connect_all(int count)
{
    std::vector<rank> all(count);
    for (int one = 0; one < count; ++one) {
        all[one].index_ = one;
        all[one].channels_.resize(count);
        for (int another = 0; another < one; ++another) {
            std::array<int, 2> ends{};
            if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0,
                           ends.data()) != 0) {
                give_up("cannot connect the ranks");
            }
            all[one].channels_[another].reset(ends[0]);
            all[another].channels_[one].reset(ends[1]);
        }
    }
    return all;
}

rank rank::of_pair(int index, unique_fd channel)
{
    rank self;
    self.index_ = index;
    self.channels_.resize(2);
    self.channels_[self.other()] = std::move(channel);
    return self;
}

// A leading byte tells an empty message from a closed channel.
void rank::send(int to, const std::string &bytes)
{
    const std::string message = "." + bytes;
    if (::send(channels_[to].get(), message.data(), message.size(),
               MSG_NOSIGNAL) < 0) {
        strand(to);
    }
}

bool rank::has_message(int from) const
{
    pollfd wanted{channels_[from].get(), POLLIN, 0};
    return poll(&wanted, 1, 0) > 0;
}

void rank::await_message(int from)
{
    pollfd wanted{channels_[from].get(), POLLIN, 0};
    while (poll(&wanted, 1, while_waiting ? 0 : -1) <= 0) {
        if (while_waiting) {
            while_waiting();
            sched_yield();
        }
    }
}

std::string rank::receive(int from)
{
    await_message(from);
    const int channel = channels_[from].get();
    const ssize_t size = recv(channel, nullptr, 0, MSG_PEEK | MSG_TRUNC);
    if (size <= 0) {
        strand(from);
    }
    std::string message(size, '\0');
    recv(channel, message.data(), size, 0);
    return message.substr(1);
}

void rank::send_fd(int to, int fd)
{
    char byte = 0;
    if (envelope(&byte, 1).send(channels_[to].get(), {fd}) < 0) {
        strand(to);
    }
}

unique_fd rank::receive_fd(int from)
{
    await_message(from);
    char byte = 0;
    std::vector<unique_fd> received;
    if (envelope(&byte, 1).receive(channels_[from].get(), received) <= 0) {
        strand(from);
    }
    return received.empty() ? unique_fd() : std::move(received.front());
}

void rank::barrier()
{
    if (index_ != 0) {
        send(0, {});
        receive(0);
        return;
    }
    for (int each = 1; each < size(); ++each) {
        receive(each);
    }
    for (int each = 1; each < size(); ++each) {
        send(each, {});
    }
}

void rank::await_exit(int other)
{
    pollfd wanted{channels_[other].get(), 0, 0};
    while (poll(&wanted, 1, -1) <= 0) {
    }
}

} // namespace rocm_dmabuf::test
