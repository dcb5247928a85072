// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/unique_fd.h"

#include <functional>
#include <string>

namespace rocm_dmabuf::info {

/// One end of a connection between two processes.
class channel {
public:
    explicit channel(unique_fd socket) : socket_(std::move(socket)) {}

    void send(const std::string &message) const;
    /// Throws if the other end has gone.
    std::string receive() const;
    /// Whether `receive` would return or throw at once.
    bool has_news() const;

private:
    unique_fd socket_;
};

/// Runs `theirs` in a forked process and `ours` in this one, which must not
/// have started ROCr. What `theirs` throws comes as its last message.
void run_with_peer(const std::function<void(const channel &)> &ours,
                   const std::function<void(const channel &)> &theirs);

} // namespace rocm_dmabuf::info
