// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/runtime/api.h"

#include "util/error.h"
#include "util/relocatable.h"
#include "util/shared_library.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace rocm_dmabuf::rocm {
namespace {

const char *const soname = "libhsa-runtime64.so.1";

std::vector<std::string> usual_libraries()
{
    std::vector<std::string> candidates{soname};
    if (const char *prefix = std::getenv("ROCM_PATH")) {
        candidates.push_back(std::string(prefix) + "/lib/" + soname);
    }
    candidates.push_back(relocatable(ROCM_RUNDIR "/") + soname);
    candidates.push_back(std::string("/opt/rocm/lib/") + soname);
    return candidates;
}

bool is_running(const std::string &file)
{
    const std::optional<shared_library> rocr = shared_library::loaded(file);
    decltype(&::hsa_system_get_info) ask = nullptr;
    uint16_t version = 0;
    return rocr && rocr->bind("hsa_system_get_info", ask) &&
           ask(HSA_SYSTEM_INFO_VERSION_MAJOR, &version) !=
               HSA_STATUS_ERROR_NOT_INITIALIZED;
}

shared_library open_rocr(const std::string &library)
{
    try {
        if (!library.empty()) {
            return shared_library::open({library});
        }
        const std::optional<loaded_rocr> loaded = find_loaded_rocr({});
        return shared_library::open(loaded ? std::vector{loaded->file}
                                           : usual_libraries());
    } catch (const error &failure) {
        throw error(failure.kind(),
                    std::string("cannot load ROCr: ") + failure.what());
    }
}

template <typename Function>
void resolve(const shared_library &rocr, const char *name, Function &function)
{
    if (!rocr.bind(name, function)) {
        throw error(error_kind::unsupported,
                    std::string("ROCr lacks ") + name +
                        ": ROCm 6.1 or later is needed");
    }
}

// ROCr reports a full descriptor table as a generic failure.
bool descriptors_exhausted()
{
    const int fd = eventfd(0, EFD_CLOEXEC);
    if (fd >= 0) {
        close(fd);
    }
    return fd < 0 && errno == EMFILE;
}

} // namespace

// Wheels bundle ROCr under names of their own, and UCX's own module may have
// brought a second copy. KFD serves only one.
std::optional<loaded_rocr> find_loaded_rocr(const std::string &library)
{
    std::vector<std::string> files = loaded_files("libhsa-runtime64");
    for (const std::string &file : loaded_files("libamdhip64")) {
        const std::optional<shared_library> hip = shared_library::loaded(file);
        if (const void *start = hip ? hip->find("hsa_init") : nullptr) {
            files.insert(files.begin(), path_holding(start));
        }
    }
    if (!library.empty() && shared_library::loaded(library)) {
        files.insert(files.begin(), library);
    }
    const auto running = std::find_if(files.begin(), files.end(), is_running);
    if (running != files.end()) {
        return loaded_rocr{*running, true};
    }
    return files.empty() ? std::nullopt
                         : std::optional(loaded_rocr{files.front(), false});
}

api api::load(const std::string &library)
{
    const shared_library rocr = open_rocr(library);
    api table;
#define ROCR_RESOLVE(name) resolve(rocr, #name, table.name);
    ROCR_FUNCTIONS(ROCR_RESOLVE)
#undef ROCR_RESOLVE
    rocr.bind("hsa_amd_interop_map_buffer_with_size",
              table.hsa_amd_interop_map_buffer_with_size);
    rocr.bind(batch_copy_name, table.hsa_amd_memory_async_batch_copy);
    table.is_rocm_6 = rocr.find("hsa_amd_portable_export_dmabuf_v2") == nullptr;
    table.library_path = path_holding(reinterpret_cast<void *>(table.hsa_init));
    return table;
}

void api::fail(hsa_status_t status, const std::string &what) const
{
    const bool exhausted = status == HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    if ((exhausted || status == HSA_STATUS_ERROR) && descriptors_exhausted()) {
        throw errno_error(what, EMFILE);
    }
    const char *text = nullptr;
    const std::string reason =
        hsa_status_string(status, &text) == HSA_STATUS_SUCCESS
            ? std::string(text, std::strcspn(text, ":"))
            : "HSA status " + std::to_string(status);
    throw error(exhausted ? error_kind::no_memory : error_kind::io,
                what + ": " + reason);
}

} // namespace rocm_dmabuf::rocm
