#include "config.h"

#include "rocm/api.h"

#include "util/error.h"
#include "util/relocatable.h"

#include <dlfcn.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <vector>

namespace rocm_dmabuf::rocm {
namespace {

const char *const soname = "libhsa-runtime64.so.1";

void *open_first(const std::vector<std::string> &candidates)
{
    std::string problem;
    for (const std::string &candidate : candidates) {
        if (void *library = dlopen(candidate.c_str(), RTLD_NOW)) {
            return library;
        }
        // A file that is there but will not load is the more telling failure.
        const char *reason = dlerror();
        if (problem.empty() || access(candidate.c_str(), F_OK) == 0) {
            problem = reason;
        }
    }
    throw error(fault::no_device, "cannot load ROCr: " + problem);
}

void *open_usual_library()
{
    // PyTorch's wheels bundle ROCr under the second name. A second runtime
    // would know nothing of the first one's memory.
    for (const char *name : {soname, "libhsa-runtime64.so"}) {
        if (void *library = dlopen(name, RTLD_NOW | RTLD_NOLOAD)) {
            return library;
        }
    }
    std::vector<std::string> candidates{soname};
    if (const char *prefix = std::getenv("ROCM_PATH")) {
        candidates.push_back(std::string(prefix) + "/lib/" + soname);
    }
    candidates.push_back(relocatable(ROCM_LIBDIR "/") + soname);
    candidates.push_back(std::string("/opt/rocm/lib/") + soname);
    return open_first(candidates);
}

template <typename Function>
void resolve(void *library, const char *name, Function &function)
{
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) {
        throw error(fault::unsupported, std::string("ROCr lacks ") + name +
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
    // Never closed: ROCr's threads and our hooks outlive every user.
    void *handle =
        library.empty() ? open_usual_library() : open_first({library});
    api table;
#define ROCR_RESOLVE(name) resolve(handle, #name, table.name);
    ROCR_FUNCTIONS(ROCR_RESOLVE)
#undef ROCR_RESOLVE
    table.hsa_amd_interop_map_buffer_with_size =
        reinterpret_cast<decltype(table.hsa_amd_interop_map_buffer_with_size)>(
            dlsym(handle, "hsa_amd_interop_map_buffer_with_size"));
    Dl_info info{};
    if (dladdr(reinterpret_cast<void *>(table.hsa_init), &info) != 0) {
        table.library_path = info.dli_fname;
    }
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
    throw error(exhausted ? fault::no_memory : fault::io, what + ": " + reason);
}

} // namespace rocm_dmabuf::rocm
