// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What UCP asks about components and domains while a context starts.

#include "uct/abi/adapters.h"
#include "uct/base/status.h"
#include "uct/module/components.h"
#include "uct/module/patches.h"
#include "uct/ucp/imports.h"
#include "util/fork.h"

#include <cstdio>

namespace rocm_dmabuf::uct::patches {
namespace {

thread_local bool is_inside_query;

template <typename Query, typename... Arguments>
ucs_status_t ask(Query query, Arguments... arguments)
{
    is_inside_query = true;
    const ucs_status_t status = query(arguments...);
    is_inside_query = false;
    return status;
}

ucs_status_t component_query(uct_component_h component,
                             uct_component_attr_t *attr) noexcept
{
    return ask(ucx.uct_component_query, component, attr);
}

ucs_status_t md_query(abi::md *domain, abi::md_attr *attr) noexcept
{
    const ucs_status_t status = ask(ucx.uct_md_query_v2, domain, attr);
    if (status != UCS_OK || in_forked_child) {
        return status;
    }
    return guarded("cannot query a domain", [&] {
        // UCP reads this name only to match it with UCX_ALLOC_PRIO.
        // https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_mm.c#L246
        auto &name = abi::tail_of(*attr).component_name;
        if (std::strcmp(name, component_name) == 0 &&
            ucp_settings::allocates_by_old_name()) {
            std::snprintf(name, sizeof(name), "%s", in_tree_name);
        }
        note_claims(domain, attr);
        return UCS_OK;
    });
}

} // namespace

void watch_queries(const shared_library &ucp)
{
    const void *inside = ucp.find("ucp_init_version");
    redirect_import(inside, "uct_component_query",
                    reinterpret_cast<void *>(component_query));
    redirect_import(inside, "uct_md_query_v2",
                    reinterpret_cast<void *>(md_query));
}

bool ucp_is_asking()
{
    return is_inside_query;
}

} // namespace rocm_dmabuf::uct::patches
