// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/unique_fd.h"

#include <cstring>
#include <functional>
#include <string>
#include <vector>

namespace rocm_dmabuf::test {

inline constexpr int skip_status = 77;
/// Of a rank that did nothing wrong, but cannot go on without one that ended.
inline constexpr int stranded_status = 78;

/// Ends the rank at once, for a failure that the test cannot go on from.
[[noreturn]] void give_up(const std::string &reason);
/// Ends the rank, and has the test skipped unless something has failed.
[[noreturn]] void skip_job(const std::string &reason);

/// How a rank whose body has returned is to exit.
int status_of_this_rank();

/// One process of a job, with a channel to each of the others.
class rank {
public:
    static std::vector<rank> connect_all(int count);
    /// One of two, in a program that was started with its channel open.
    static rank of_pair(int index, unique_fd channel);

    int index() const { return index_; }
    int size() const { return static_cast<int>(channels_.size()); }
    /// In a job of two.
    int other() const { return 1 - index_; }

    /// Called while the rank waits for another, if set.
    std::function<void()> while_waiting;

    void send(int to, const std::string &bytes);
    std::string receive(int from);
    bool has_message(int from) const;
    void send_fd(int to, int fd);
    unique_fd receive_fd(int from);

    template <typename T>
    void send_value(int to, const T &value)
    {
        send(to, {reinterpret_cast<const char *>(&value), sizeof(value)});
    }

    template <typename T>
    T receive_value(int from)
    {
        T value;
        std::memcpy(&value, receive(from).data(), sizeof(value));
        return value;
    }

    void barrier();
    /// Returns once that rank's process has ended.
    void await_exit(int other);

private:
    void await_message(int from);
    [[noreturn]] static void strand(int ended);

    int index_ = 0;
    std::vector<unique_fd> channels_;
};

} // namespace rocm_dmabuf::test
