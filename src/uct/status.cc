#include "config.h"

#include "uct/status.h"

#include <cstdlib>

namespace rocm_dmabuf::uct {
namespace {

ucs_status_t status_of(fault kind)
{
    switch (kind) {
    case fault::invalid_argument:
        return UCS_ERR_INVALID_PARAM;
    case fault::invalid_address:
    case fault::stale_key:
        return UCS_ERR_INVALID_ADDR;
    case fault::out_of_range:
        return UCS_ERR_OUT_OF_RANGE;
    case fault::no_memory:
        return UCS_ERR_NO_MEMORY;
    case fault::no_descriptors:
        return UCS_ERR_EXCEEDS_LIMIT;
    case fault::no_device:
        return UCS_ERR_NO_DEVICE;
    case fault::unsupported:
        return UCS_ERR_UNSUPPORTED;
    case fault::peer_gone:
        return UCS_ERR_CONNECTION_RESET;
    case fault::timed_out:
        return UCS_ERR_ENDPOINT_TIMEOUT;
    case fault::io:
        break;
    }
    return UCS_ERR_IO_ERROR;
}

} // namespace

ucs_status_t report_exception(const char *what, ucs_log_level_t level) noexcept
{
    const auto report = [&](const char *cause, ucs_status_t status) {
        PLUGIN_LOG(level, "%s: %s", what, cause);
        return status;
    };
    try {
        throw;
    } catch (const error &failure) {
        return report(failure.what(), status_of(failure.kind()));
    } catch (const std::bad_alloc &) {
        return report("out of memory", UCS_ERR_NO_MEMORY);
    } catch (const std::exception &failure) {
        return report(failure.what(), UCS_ERR_IO_ERROR);
    }
}

void end_process(const char *what, const char *cause) noexcept
{
    PLUGIN_LOG(UCS_LOG_LEVEL_FATAL, "%s: %s", what, cause);
    // An application's own log handler may return.
    std::abort();
}

} // namespace rocm_dmabuf::uct
