// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/base/status.h"

#include <cstdlib>

namespace rocm_dmabuf::uct {
namespace {

ucs_status_t status_of(error_kind kind)
{
    switch (kind) {
    case error_kind::invalid_argument:
        return UCS_ERR_INVALID_PARAM;
    case error_kind::invalid_address:
    case error_kind::stale_key:
        return UCS_ERR_INVALID_ADDR;
    case error_kind::out_of_range:
        return UCS_ERR_OUT_OF_RANGE;
    case error_kind::no_memory:
        return UCS_ERR_NO_MEMORY;
    case error_kind::no_descriptors:
        return UCS_ERR_EXCEEDS_LIMIT;
    case error_kind::no_device:
        return UCS_ERR_NO_DEVICE;
    case error_kind::unsupported:
        return UCS_ERR_UNSUPPORTED;
    case error_kind::peer_gone:
        return UCS_ERR_CONNECTION_RESET;
    case error_kind::timed_out:
        return UCS_ERR_ENDPOINT_TIMEOUT;
    case error_kind::busy:
    case error_kind::io:
        break;
    }
    return UCS_ERR_IO_ERROR;
}

} // namespace

ucs_status_t report(const char *what, const std::exception &failure,
                    ucs_log_level_t level) noexcept
{
    if (dynamic_cast<const std::bad_alloc *>(&failure) != nullptr) {
        PLUGIN_LOG(level, "%s: out of memory", what);
        return UCS_ERR_NO_MEMORY;
    }
    PLUGIN_LOG(level, "%s: %s", what, failure.what());
    const auto *ours = dynamic_cast<const error *>(&failure);
    return ours != nullptr ? status_of(ours->kind()) : UCS_ERR_IO_ERROR;
}

void end_process(const char *what, const char *cause) noexcept
{
    PLUGIN_LOG(UCS_LOG_LEVEL_FATAL, "%s: %s", what, cause);
    // An application's own log handler may return.
    std::abort();
}

} // namespace rocm_dmabuf::uct
