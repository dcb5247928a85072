// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What UCP asks about components and domains while a context starts.

#include "uct/ucp/queries.h"

#include "uct/abi/adapters.h"
#include "uct/base/domain.h"
#include "uct/base/patch.h"
#include "uct/base/settings.h"
#include "uct/base/status.h"
#include "uct/ucp/imports.h"
#include "uct/ucp/library.h"
#include "uct/ucp/patches.h"
#include "uct/ucp/wire_up.h"
#include "util/fork.h"

#include <cstdio>

namespace rocm_dmabuf::uct::ucp {
namespace {

ucs_status_t component_query(uct_component_h handle,
                             uct_component_attr_t *attr) noexcept
{
    auto *component = reinterpret_cast<abi::component *>(handle);
    if (!is_own(component)) {
        return ucx.uct_component_query(handle, attr);
    }
    own_component copy = *static_cast<own_component *>(component);
    copy.asked_by_ucp = static_cast<own_component *>(component);
    return ucx.uct_component_query(reinterpret_cast<uct_component_h>(&copy),
                                   attr);
}

ucs_status_t md_query(abi::md *domain, abi::md_attr *attr) noexcept
{
    if (is_own(domain->component)) {
        static_cast<own_domain *>(domain)->serves_ucp = true;
    }
    const ucs_status_t status = ucx.uct_md_query_v2(domain, attr);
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
        if (has_patch(patch::wire_up)) {
            note_claims(domain, attr);
        }
        return UCS_OK;
    });
}

redirections queries()
{
    return {{"uct_component_query", component_query},
            {"uct_md_query_v2", md_query}};
}

} // namespace

void check_queries()
{
    check_imports(queries());
}

void redirect_queries()
{
    redirect(queries());
}

bool may_ask_unseen()
{
    return !has_patch(patch::ucp_queries) && find_library() != nullptr;
}

} // namespace rocm_dmabuf::uct::ucp
