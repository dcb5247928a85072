// SPDX-License-Identifier: BSD-3-Clause
// UCP chooses lanes for GPU memory among the NICs that claim it, in every job.
// If a NIC hides its claim, the two ends choose different lanes, and UCP
// aborts.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/wireup/select.c#L1286
//
// Wire-up reads UCP's copy of a domain's attributes. The protocols and
// ucp_mem_map read tables that ucp_init has made from it. So the claims go back
// into that copy when the context gets its first worker.
#include "config.h"

#include "uct/abi/layout.h"
#include "uct/base/domain.h"
#include "uct/module/patches.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace rocm_dmabuf::uct::patches {
namespace {

struct attributes {
    abi::md_attr *ucps_copy;
    abi::md_attr as_queried;
    abi::md_attr restored;
    bool stays_hidden;
};

ranked_mutex mutex;

std::map<const abi::md *, attributes> &awaiting_worker() REQUIRES(mutex)
{
    static auto *const domains = new std::map<const abi::md *, attributes>;
    return *domains;
}

} // namespace

void note_claims(const abi::md *domain, abi::md_attr *attr)
{
    const nic::routed_nic *nic = nic_behind(domain);
    if (nic == nullptr) {
        return;
    }
    // From 1.22 on, wire-up takes a claim of dma-buf for one of GPU memory.
    const bool offers_dmabuf = router_behind(domain)->offers_dmabuf;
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
    awaiting_worker()[domain] = {attr, *attr, restored, stays_hidden};
}

void restore_claims(const nic::router &nics)
{
    const lock_guard lock(mutex);
    auto &waiting = awaiting_worker();
    std::vector<attributes> due;
    for (auto next = waiting.begin(); next != waiting.end();) {
        if (router_behind(next->first) == &nics) {
            due.push_back(next->second);
            next = waiting.erase(next);
        } else {
            ++next;
        }
    }
    // If one NIC cannot claim GPU memory, none does, so that they are alike.
    const bool steps_down =
        std::any_of(due.begin(), due.end(),
                    [](const attributes &each) { return each.stays_hidden; });
    for (attributes &each : due) {
        if (steps_down) {
            each.restored.reg_mem_types &= ~rocm_memory;
        }
        // Another UCP might have kept its copy somewhere else.
        if (std::memcmp(each.ucps_copy, &each.as_queried,
                        sizeof(each.as_queried)) == 0) {
            *each.ucps_copy = each.restored;
        }
    }
}

void forget_claims(const abi::md *domain)
{
    const lock_guard lock(mutex);
    awaiting_worker().erase(domain);
}

} // namespace rocm_dmabuf::uct::patches
