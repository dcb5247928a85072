// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// UCP chooses lanes for GPU memory among the NICs that claim it, in every job.
// If a NIC hides its claim, the two ends choose different lanes, and UCP
// aborts.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/wireup/select.c#L1286
//
// Wire-up reads UCP's copy of a domain's attributes. The protocols and
// ucp_mem_map read tables that ucp_init has made from it. So the claims go back
// into that copy when the context gets its first worker.

#include "uct/ucp/wire_up.h"

#include "uct/abi/layout.h"
#include "uct/base/domain.h"
#include "uct/base/settings.h"
#include "uct/ib/domains.h"
#include "uct/ucp/library.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace rocm_dmabuf::uct::ucp {
namespace {

struct attributes {
    /// Expires when the domain closes.
    std::weak_ptr<const nic::router> nics;
    abi::md_attr *ucps_copy;
    abi::md_attr as_queried;
    abi::md_attr restored;
    bool stays_hidden;
};

ranked_mutex mutex;

std::vector<attributes> &awaiting_worker() REQUIRES(mutex)
{
    static auto *const domains = new std::vector<attributes>;
    return *domains;
}

/// Takes those of `nics` out of the list, and drops those that have closed.
std::vector<attributes> take_due(const nic::router *nics) REQUIRES(mutex)
{
    std::vector<attributes> due;
    for (attributes &each : std::exchange(awaiting_worker(), {})) {
        if (const auto open = each.nics.lock()) {
            (open.get() == nics ? due : awaiting_worker()).push_back(each);
        }
    }
    return due;
}

} // namespace

void note_claims(abi::md *domain, abi::md_attr *attr)
{
    const nic::routed_nic *nic = ib::nic_behind(domain);
    if (nic == nullptr) {
        return;
    }
    // From 1.22 on, wire-up takes a claim of dma-buf for one of GPU memory.
    const bool offers_dmabuf = ib::router_behind(domain)->offers_dmabuf;
    abi::md_attr restored = *attr;
    if (nic->claims_dmabuf || (nic->claims_peermem && offers_dmabuf)) {
        restored.flags |= UCT_MD_FLAG_REG_DMABUF;
    }
    bool stays_hidden = nic->claims_peermem && nic->hide_gpu_memory &&
                        !(offers_dmabuf && abi::ucx_layout.mem_attr_has_flags);
    // The older protocols read this member too, and would register.
    if (stays_hidden && ucp_settings::newer_protocols()) {
        restored.reg_mem_types |= rocm_memory;
        stays_hidden = false;
    }
    const lock_guard lock(mutex);
    take_due(nullptr);
    awaiting_worker().push_back(
        {ib::router_while_open(domain), attr, *attr, restored, stays_hidden});
}

void restore_claims(const nic::router &nics)
{
    const lock_guard lock(mutex);
    std::vector<attributes> due = take_due(&nics);
    // If one NIC cannot claim GPU memory, none does, so that they are alike.
    const bool steps_down =
        std::any_of(due.begin(), due.end(),
                    [](const attributes &each) { return each.stays_hidden; });
    for (attributes &each : due) {
        if (steps_down) {
            each.restored.reg_mem_types &= ~rocm_memory;
        }
        if (std::memcmp(each.ucps_copy, &each.as_queried,
                        sizeof(each.as_queried)) == 0) {
            *each.ucps_copy = each.restored;
        } else {
            warn_of_misfit("wire_up");
        }
    }
}

} // namespace rocm_dmabuf::uct::ucp
