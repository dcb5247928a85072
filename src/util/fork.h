// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A child that is forked once ROCr has started has none of our threads and
// shares its parent's GPU state, so it must leave both alone. That is checked
// where UCX or ROCr calls us, and the code behind those callbacks runs only in
// the parent. A child that is forked earlier is a process like any other.

#include "util/error.h"

#include <pthread.h>

namespace rocm_dmabuf {

inline bool in_forked_child = false;

inline void watch_forks()
{
    const int code =
        pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });
    if (code != 0) {
        throw errno_error("cannot register a fork handler", code);
    }
}

/// A callback that is one function in the parent and another in a child.
template <auto InParent, auto InChild, typename... Args>
auto by_process(Args... args) noexcept -> decltype(InParent(args...))
{
    return in_forked_child ? InChild(args...) : InParent(args...);
}

/// In a child this callback does nothing, and returns 0, which is success.
template <auto InParent, typename... Args>
auto unless_forked(Args... args) noexcept -> decltype(InParent(args...))
{
    using result = decltype(InParent(args...));
    return in_forked_child ? result() : InParent(args...);
}

} // namespace rocm_dmabuf
