// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/ucp/library.h"

#include "uct/abi/version.h"
#include "uct/base/status.h"

#include <atomic>

namespace rocm_dmabuf::uct::ucp {

const shared_library *find_library()
{
    static std::atomic<const shared_library *> found;
    if (found != nullptr) {
        return found;
    }
    for (const std::string &file : loaded_files("libucp")) {
        const std::optional<shared_library> each = shared_library::loaded(file);
        if (each && each->find("uct_iface_open") ==
                        reinterpret_cast<void *>(ucx.uct_iface_open)) {
            // A libucp that was unloaded would come back unpatched.
            return found = new shared_library(
                       shared_library::open({file}, RTLD_LAZY | RTLD_NOLOAD));
        }
    }
    return nullptr;
}

const shared_library &library()
{
    if (const shared_library *found = find_library()) {
        return *found;
    }
    throw error(error_kind::no_device, "the process has no libucp");
}

void require_tested_release()
{
    const abi::version stated = abi::version_of(library());
    if (!stated.is_known()) {
        throw error(error_kind::unsupported,
                    "it has not been tested with UCX " + stated.text());
    }
}

void warn_of_misfit(const char *patch)
{
    PLUGIN_LOG(UCS_LOG_LEVEL_WARN, "%s does not fit this UCX after all", patch);
}

} // namespace rocm_dmabuf::uct::ucp
