// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/ucx_log.h"

#include "tools/info/plugin_report.h"

#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <utility>

namespace rocm_dmabuf::info {

namespace {

const send_result *to_parent;
ucs_log_component_config_t *general;
ucs_log_level_t printed_level;
void (*parse_config_files)();
words *parsed_files;

ucs_log_func_rc_t forward(const char * /*file*/, unsigned /*line*/,
                          const char * /*function*/, ucs_log_level_t level,
                          const ucs_log_component_config_t *component,
                          const char *format, va_list arguments)
{
    if (parsed_files != nullptr) {
        if (std::strcmp(format, "parsed config file %s") == 0) {
            parsed_files->emplace_back(va_arg(arguments, const char *));
        }
        return UCS_LOG_FUNC_RC_STOP;
    }
    if (level <= UCS_LOG_LEVEL_WARN) {
        std::array<char, 4096> buffer{};
        // NOLINTNEXTLINE(clang-diagnostic-format-nonliteral): it is UCX's
        std::vsnprintf(buffer.data(), buffer.size(), format, arguments);
        const std::string text = buffer.data();
        const std::string prefix = "rocm_dmabuf: ";
        if (starts_with(text, prefix)) {
            (*to_parent)("plugin_warning", text.substr(prefix.size()));
        } else {
            (*to_parent)("ucx_warning", text);
        }
    }
    const bool is_unasked = component == general && level > printed_level &&
                            level <= UCS_LOG_LEVEL_WARN;
    return is_unasked ? UCS_LOG_FUNC_RC_STOP : UCS_LOG_FUNC_RC_CONTINUE;
}

} // namespace

ucx_log ucx_log::of(const child_outcome &outcome)
{
    const words of_paths = plugin_report::of(outcome).path_warnings;
    ucx_log log{outcome.all("ucx_warning"), {}};
    for (const std::string &line : outcome.all("plugin_warning")) {
        if (!contains(of_paths, line)) {
            log.plugin_warnings.push_back(line);
        }
    }
    return log;
}

void watch_log(const shared_library &libucs, const send_result &send)
{
    decltype(&::ucs_log_push_handler) push_handler = nullptr;
    ucs_global_opts_t *options = nullptr;
    libucs.require("ucs_log_push_handler", push_handler);
    libucs.require("ucs_global_opts", options);
    libucs.require("ucs_config_parse_config_files", parse_config_files);
    to_parent = &send;
    general = &options->log_component;
    printed_level = general->log_level;
    general->log_level = std::max(printed_level, UCS_LOG_LEVEL_WARN);
    push_handler(forward);
}

// Their places depend on how UCX was built, and only its log tells them.
words find_config_files()
{
    words files;
    parsed_files = &files;
    const ucs_log_level_t usual =
        std::exchange(general->log_level, UCS_LOG_LEVEL_DEBUG);
    parse_config_files();
    general->log_level = usual;
    parsed_files = nullptr;
    return files;
}

} // namespace rocm_dmabuf::info
