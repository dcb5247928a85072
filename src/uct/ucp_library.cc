#include "config.h"

#include "uct/ucp_library.h"

#include <dlfcn.h>

namespace rocm_dmabuf::uct {

ucp_library::ucp_library(void *handle) : handle_(handle, dlclose) {}

// UCP gives every interface an error handler of its own.
std::optional<ucp_library>
ucp_library::opening(const uct_iface_params_t &params)
{
    Dl_info caller{};
    if ((params.field_mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER) == 0 ||
        dladdr(reinterpret_cast<void *>(params.err_handler), &caller) == 0) {
        return std::nullopt;
    }
    void *handle = dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) {
        return std::nullopt;
    }
    // The search also covers whatever that file links.
    const ucp_library library(handle);
    Dl_info ucp{};
    if (dladdr(library.find("ucp_worker_create"), &ucp) == 0 ||
        ucp.dli_fbase != caller.dli_fbase) {
        return std::nullopt;
    }
    return library;
}

void *ucp_library::find(const char *symbol) const
{
    return dlsym(handle_.get(), symbol);
}

} // namespace rocm_dmabuf::uct
