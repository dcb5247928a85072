// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/path_meter.h"

#include "path/decision.h"
#include "tools/info/self_test.h"

#include <array>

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
        before_[counter] = ucx.read_counter(counter);
    }
}

std::string path_meter::path() const
{
    for (const auto &[counter, path] : paths_by_counter()) {
        if (ucx_.read_counter(counter) != before_.at(counter)) {
            return path;
        }
    }
    return "a path that the plugin did not see";
}

} // namespace rocm_dmabuf::info
