// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Stand-ins for UCX's tables of operations, which tell which entry UCX called
// and with what.

#include "uct/abi/declarations.h"

#include <functional>
#include <optional>

namespace rocm_dmabuf::uct::abi {

struct call {
    size_t slot;
    /// Those that UCX did not pass hold junk, as do the upper bits of narrow
    /// ones.
    std::array<uintptr_t, 8> arguments;

    bool passes(size_t position, const void *pointer) const
    {
        return arguments[position] == reinterpret_cast<uintptr_t>(pointer);
    }

    template <typename Target>
    Target &target(size_t position) const
    {
        return *reinterpret_cast<Target *>(arguments[position]);
    }
};

inline constexpr size_t spy_count = 2 * table_room;

/// A table whose every entry is a spy.
std::array<any_op, spy_count> &spies();

/// Runs `provoke`, and returns the last call that it made to a spy. `answer`
/// sees each call while its arguments are alive.
std::optional<call> watch(
    const std::function<void()> &provoke,
    const std::function<ucs_status_t(const call &)> &answer = [](const call &) {
        return UCS_OK;
    });

} // namespace rocm_dmabuf::uct::abi
