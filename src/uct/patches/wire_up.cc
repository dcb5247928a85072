// SPDX-License-Identifier: BSD-3-Clause
// With UCX_CONNECT_ALL_TO_ALL, UCP makes a lane from each local NIC that claims
// GPU memory to every NIC of the peer. If a NIC hides its claim, the two ends
// make different lanes, and UCP aborts.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/wireup/select.c#L1991
//
// Wire-up reads UCP's copy of a domain's attributes. The protocols and
// ucp_mem_map read tables that ucp_init has made from it. So the claims go back
// into that copy when a worker opens its first interface on the domain.
#include "config.h"

#include "uct/abi/binding.h"
#include "uct/domain.h"
#include "uct/patches/imports.h"
#include "uct/patches/patches.h"
#include "uct/status.h"
#include "util/fork.h"

#include <cstring>
#include <map>

namespace rocm_dmabuf::uct::patches {
namespace {

struct attributes {
    abi::md_attr *ucps_copy;
    abi::md_attr as_queried;
    abi::md_attr restored;
};

std::atomic<bool> is_wanted;
ranked_mutex mutex;

std::map<const abi::md *, attributes> &awaiting_worker() REQUIRES(mutex)
{
    static auto *const domains = new std::map<const abi::md *, attributes>;
    return *domains;
}

void restore(const abi::md *domain)
{
    const lock_guard lock(mutex);
    if (const auto entry = awaiting_worker().extract(domain)) {
        const auto &[copy, as_queried, restored] = entry.mapped();
        // Another UCP might have kept its copy somewhere else.
        if (std::memcmp(copy, &as_queried, sizeof(as_queried)) == 0) {
            *copy = restored;
        }
    }
}

ucs_status_t iface_open(uct_md_h domain, uct_worker_h worker,
                        const uct_iface_params_t *params,
                        const uct_iface_config_t *config,
                        uct_iface_h *opened) noexcept
{
    if (!in_forked_child) {
        restore(reinterpret_cast<abi::md *>(domain));
    }
    return ucx.uct_iface_open(domain, worker, params, config, opened);
}

} // namespace

void note_claims(const abi::md *domain, abi::md_attr *attr)
{
    if (!is_wanted) {
        return;
    }
    abi::md_attr restored = *attr;
    if (const nic::routed_nic *nic = nic_behind(domain)) {
        if (nic->claims_dmabuf) {
            restored.flags |= UCT_MD_FLAG_REG_DMABUF;
        }
        // The older protocols read this member too, and would register.
        if (nic->claims_peermem && ucp_settings::newer_protocols()) {
            restored.reg_mem_types |= rocm_memory;
        }
    }
    const lock_guard lock(mutex);
    awaiting_worker()[domain] = {attr, *attr, restored};
}

void restore_claims_for_wire_up(const shared_library &ucp)
{
    redirect_import(ucp.find("ucp_init_version"), "uct_iface_open",
                    reinterpret_cast<void *>(iface_open));
    is_wanted = true;
}

} // namespace rocm_dmabuf::uct::patches
