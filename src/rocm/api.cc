// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/api.h"

#include "util/error.h"
#include "util/relocatable.h"
#include "util/shared_library.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <vector>

namespace rocm_dmabuf::rocm {
namespace {

const char *const soname = "libhsa-runtime64.so.1";

std::vector<std::string> usual_libraries()
{
    // PyTorch's wheels bundle ROCr under the second name. A second runtime
    // would know nothing of the first one's memory.
    for (const char *name : {soname, "libhsa-runtime64.so"}) {
        if (shared_library::loaded(name)) {
            return {name};
        }
    }
    std::vector<std::string> candidates{soname};
    if (const char *prefix = std::getenv("ROCM_PATH")) {
        candidates.push_back(std::string(prefix) + "/lib/" + soname);
    }
    candidates.push_back(relocatable(ROCM_RUNDIR "/") + soname);
    candidates.push_back(std::string("/opt/rocm/lib/") + soname);
    return candidates;
}

shared_library open_rocr(const std::string &library)
{
    try {
        return shared_library::open(library.empty() ? usual_libraries()
                                                    : std::vector{library});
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
