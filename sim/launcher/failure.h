// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cerrno>
#include <string>
#include <system_error>

namespace rocm_dmabuf::sim {

/// The exit statuses of env(1) and timeout(1).
constexpr int exit_launcher_failed = 125;
constexpr int exit_cannot_run = 126;
constexpr int exit_not_found = 127;
constexpr int exit_signal_base = 128;

[[noreturn]] inline void throw_errno(const std::string &what, int error = errno)
{
    throw std::system_error(error, std::generic_category(), what);
}

} // namespace rocm_dmabuf::sim
