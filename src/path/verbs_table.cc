// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "path/verbs_table.h"

#include "util/relocatable.h"
#include "util/shared_library.h"

namespace rocm_dmabuf::path {

namespace {

class symbol_finder {
public:
    template <typename Function>
    bool bind(Function *&slot, const char *name)
    {
        if (shared_library::global().bind(name, slot)) {
            return true;
        }
        try {
            // By soname first: that finds a copy that UCX loaded locally.
            const shared_library verbs = shared_library::open(
                {"libibverbs.so.1",
                 relocatable(VERBS_RUNDIR "/libibverbs.so.1")});
            if (verbs.bind(name, slot)) {
                return true;
            }
            problem_ = std::string("libibverbs lacks ") + name;
        } catch (const error &failure) {
            problem_ =
                std::string("libibverbs cannot be loaded: ") + failure.what();
        }
        return false;
    }

    const std::string &problem() const { return problem_; }

private:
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
        finder.bind(verbs.query_device, "ibv_query_device") &&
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
