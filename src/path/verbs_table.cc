#include "config.h"

#include "path/verbs_table.h"

#include <dlfcn.h>

namespace rocm_dmabuf::path {

namespace {

class symbol_finder {
public:
    /// dlsym() gives a symbol's default version, which is the one that
    /// verbs.h declares. dlvsym() would miss unversioned interposers.
    template <typename function>
    bool bind(function *&slot, const char *name)
    {
        void *address = dlsym(RTLD_DEFAULT, name);
        if (address == nullptr && library() != nullptr) {
            address = dlsym(library_, name);
        }
        slot = reinterpret_cast<function *>(address);
        if (slot == nullptr && problem_.empty()) {
            problem_ = std::string("libibverbs lacks ") + name;
        }
        return slot != nullptr;
    }

    const std::string &problem() const { return problem_; }

private:
    void *library()
    {
        // By soname first: that finds a copy that UCX loaded with RTLD_LOCAL.
        // It is never closed, because its providers cannot be unloaded.
        for (const char *file :
             {"libibverbs.so.1", VERBS_LIBDIR "/libibverbs.so.1"}) {
            if (library_ == nullptr) {
                library_ = dlopen(file, RTLD_NOW | RTLD_LOCAL);
            }
        }
        if (library_ == nullptr) {
            const char *cause = dlerror();
            problem_ = std::string("libibverbs cannot be loaded: ") +
                       (cause != nullptr ? cause : "no reason given");
        }
        return library_;
    }

    void *library_ = nullptr;
    std::string problem_;
};

} // namespace

verbs_table load_verbs()
{
    verbs_table verbs;
    symbol_finder finder;
    if (finder.bind(verbs.get_device_list, "ibv_get_device_list") &&
        finder.bind(verbs.free_device_list, "ibv_free_device_list") &&
        finder.bind(verbs.open_device, "ibv_open_device") &&
        finder.bind(verbs.close_device, "ibv_close_device") &&
        finder.bind(verbs.alloc_pd, "ibv_alloc_pd") &&
        finder.bind(verbs.dealloc_pd, "ibv_dealloc_pd") &&
        finder.bind(verbs.reg_mr, "ibv_reg_mr") &&
        finder.bind(verbs.dereg_mr, "ibv_dereg_mr")) {
        finder.bind(verbs.reg_dmabuf_mr, "ibv_reg_dmabuf_mr");
    } else {
        verbs.problem = finder.problem();
    }
    return verbs;
}

} // namespace rocm_dmabuf::path
