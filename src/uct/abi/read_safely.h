// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/error.h"
#include "util/unique_fd.h"

#include <fcntl.h>

#include <array>
#include <optional>

namespace rocm_dmabuf::uct::abi {

/// Copies through the kernel, which refuses a bad pointer with no signal.
template <typename Type>
std::optional<Type> read_safely(const void *from)
{
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        throw errno_error("pipe2");
    }
    const unique_fd out(ends[0]);
    const unique_fd in(ends[1]);
    Type copy{};
    constexpr ssize_t size = sizeof(copy);
    return write(in.get(), from, size) == size &&
                   read(out.get(), &copy, size) == size
               ? std::optional(copy)
               : std::nullopt;
}

} // namespace rocm_dmabuf::uct::abi
