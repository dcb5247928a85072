// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/error.h"

#include <ucs/debug/log_def.h>
#include <ucs/type/status.h>

/// Logs through UCX, under the plugin's name.
#define PLUGIN_LOG(level, format, ...)                                         \
    do {                                                                       \
        const ucs_log_level_t chosen_level = (level);                          \
        ucs_log(chosen_level, "rocm_dmabuf: " format, ##__VA_ARGS__);          \
    } while (false)

namespace rocm_dmabuf::uct {

/// Logs a failure, and returns its status.
ucs_status_t report(const char *what, const std::exception &failure,
                    ucs_log_level_t level) noexcept;

/// For a failure that UCX would take for success.
[[noreturn]] void end_process(const char *what, const char *cause) noexcept;

/// Runs the body of a callback from UCX, which must not see an exception.
template <typename Body>
ucs_status_t guarded(const char *what, Body body,
                     ucs_log_level_t level = UCS_LOG_LEVEL_ERROR) noexcept
{
    try {
        return body();
    } catch (const std::exception &failure) {
        return report(what, failure, level);
    }
}

} // namespace rocm_dmabuf::uct
