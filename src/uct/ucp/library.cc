// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/abi/binding.h"
#include "uct/base/gpu_warnings.h"
#include "uct/base/status.h"
#include "uct/module/patches.h"

#include <mutex>

namespace rocm_dmabuf::uct::patches {
namespace {

/// The one that is linked with the UCX that is served.
std::optional<shared_library> loaded_libucp()
{
    for (const std::string &file : loaded_files("libucp")) {
        const std::optional<shared_library> ucp = shared_library::loaded(file);
        if (ucp && ucp->find("uct_iface_open") ==
                       reinterpret_cast<void *>(ucx.uct_iface_open)) {
            // A libucp that was unloaded would come back unpatched.
            return shared_library::open({file}, RTLD_LAZY | RTLD_NOLOAD);
        }
    }
    return std::nullopt;
}

void attempt(const char *loss, void (*patch)(const shared_library &),
             const shared_library &ucp)
{
    try {
        patch(ucp);
    } catch (const std::exception &failure) {
        warn_gpu_users(ucx, std::string(loss) + ": " + failure.what());
    }
}

} // namespace

bool patch_ucp_keys(span_mode mode)
{
    const std::optional<shared_library> ucp = loaded_libucp();
    if (!ucp) {
        return false;
    }
    static const bool hides = [&] {
        bool done = false;
        guarded(
            "ranges of several pieces may be staged",
            [&] {
                done = prepare_ucp_keys(*ucp, mode);
                return UCS_OK;
            },
            UCS_LOG_LEVEL_WARN);
        return done;
    }();
    return hides;
}

void patch_ucp_queries()
{
    if (const std::optional<shared_library> ucp = loaded_libucp()) {
        static std::once_flag watched;
        std::call_once(watched, attempt,
                       "transfers between host memory and a GPU of another "
                       "process may be slow, or wait for ever",
                       watch_queries, *ucp);
        static std::once_flag sent;
        std::call_once(sent, attempt,
                       "atomic operations on staged GPU memory need "
                       "UCX_ATOMIC_MODE=cpu",
                       send_atomics_as_messages, *ucp);
    }
}

void patch_ucp_ratings()
{
    if (const std::optional<shared_library> ucp = loaded_libucp()) {
        static std::once_flag rated;
        std::call_once(rated, attempt,
                       "GPUs will not prefer their nearest NICs", rate_lanes,
                       *ucp);
    }
}

void patch_ucp_for_gpu_memory()
{
    hide_keys_from_now();
    if (const std::optional<shared_library> ucp = loaded_libucp()) {
        static std::once_flag judged;
        std::call_once(judged, attempt, "an iov must hold one kind of memory",
                       judge_whole_iovs, *ucp);
    }
}

} // namespace rocm_dmabuf::uct::patches
