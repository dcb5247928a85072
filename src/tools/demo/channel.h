// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/unique_fd.h"

#include <functional>
#include <string>

namespace rocm_dmabuf::demo {

/// Carries addresses and keys between the two processes, outside UCX.
class channel {
public:
    explicit channel(unique_fd socket) : socket_(std::move(socket)) {}

    static std::pair<channel, channel> create_pair();

    void send(const std::string &message) const;

    /// Calls `while_waiting` until a message comes.
    std::string receive(const std::function<void()> &while_waiting) const;

    int fd() const { return socket_.get(); }
    void close() { socket_.reset(); }

private:
    unique_fd socket_;
};

} // namespace rocm_dmabuf::demo
