// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/bell.h"

#include "util/error.h"

#include <fcntl.h>

namespace rocm_dmabuf::share {
namespace {

std::array<unique_fd, 2> open_pipe()
{
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
        throw errno_error("cannot create a pipe for importers");
    }
    return {unique_fd(ends[0]), unique_fd(ends[1])};
}

} // namespace

bell::bell() : bell(open_pipe()) {}

bell::bell(std::array<unique_fd, 2> ends)
    : reading_(std::move(ends[0])), writing_(std::move(ends[1]))
{
}

// Some kernels wake readers only when an empty pipe is written to, and epoll
// drops an edge unless the pipe is still readable.
void bell::ring() noexcept
{
    char byte = 0;
    [[maybe_unused]] ssize_t moved = read(reading_.get(), &byte, 1);
    moved = write(writing_.get(), &byte, 1);
}

} // namespace rocm_dmabuf::share
