// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/path_meter.h"

#include "path/decision.h"
#include "tools/info/self_test.h"

#include <array>
#include <cstdlib>

namespace rocm_dmabuf::info {

namespace {

/// The first counter that has moved names the path. UCP registers a buffer with
/// the NICs even if rocm_ipc then carries it.
std::array<std::pair<const char *, const char *>, 4> paths_by_counter()
{
    return {{{"staged_bytes", name_of(path::route::staging)},
             {"ipc_bytes", ipc_path},
             {"registrations_peermem", name_of(path::route::peermem)},
             {"registrations_dmabuf", name_of(path::route::dmabuf)}}};
}

} // namespace

path_meter::path_meter(const ucx_library &ucx) : ucx_(ucx)
{
    for (const auto &[counter, path] : paths_by_counter()) {
        before_[counter] = read(counter);
    }
}

std::string path_meter::path() const
{
    for (const auto &[counter, path] : paths_by_counter()) {
        if (read(counter) != before_.at(counter)) {
            return path;
        }
    }
    return "a path that the plugin did not see";
}

uint64_t path_meter::read(const std::string &counter) const
{
    ucs_string_buffer_t text;
    ucx_.ucs_string_buffer_init(&text);
    const ucx_owner<ucs_string_buffer_t *> owner(
        &text, ucx_.ucs_string_buffer_cleanup);
    ucs_status_t status = UCS_ERR_NO_ELEM;
    // The domain has the second name if UCX_SELECT_DISTANCE_MD asks for it.
    for (const std::string domain : {"rocm_dmabuf", "rocm_cpy"}) {
        std::string file = "/uct/component/rocm_dmabuf/memory_domain/";
        file.append(domain).append("/counters/").append(counter);
        if (status != UCS_OK) {
            status = ucx_.ucs_vfs_path_read_file(file.c_str(), &text);
        }
    }
    ucx_.check(status, "cannot read the plugin's counter " + counter);
    return std::strtoull(ucx_.ucs_string_buffer_cstr(&text), nullptr, 10);
}

} // namespace rocm_dmabuf::info
