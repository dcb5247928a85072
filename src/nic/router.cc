// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/router.h"

#include <algorithm>

namespace rocm_dmabuf::nic {

bool router::lacks_path(const std::string &name)
{
    return shared.survey.decide(name, mode_).chosen == path::route::staging;
}

void router::add(routed_nic &added)
{
    const lock_guard lock(mutex_);
    if (added.claims_dmabuf || added.claims_peermem) {
        added.path = shared.survey.decide(added.name, mode_);
    } else {
        added.path = {};
        added.path.reason = path::ucx_forbids_gpu_direct;
    }
    if (added.path.uses_dmabuf() && !added.claims_dmabuf) {
        added.path = shared.survey.decide(added.name, path::mode::no);
        added.path.reason = path::ucx_lacks_dmabuf;
        if (added.path.chosen == path::route::staging) {
            added.path.warning =
                added.name +
                " stages GPU memory through the host: " + added.path.reason +
                ", and peermem is missing";
        }
    }
    added.hide_dmabuf = added.path.chosen != path::route::dmabuf &&
                        mode_ != path::mode::no && memory.rocm().exports_dmabuf;
    shared.registered.note_path(added.name, added.path.chosen);
    nics_.push_back(&added);
    unannounced_ = true;
    recount();
}

void router::remove(const routed_nic &removed)
{
    const lock_guard lock(mutex_);
    nics_.erase(std::find(nics_.begin(), nics_.end(), &removed));
    recount();
}

void router::recount()
{
    bool dmabuf = false;
    bool peermem = false;
    bool peermem_alone = false;
    for (const routed_nic *each : nics_) {
        const path::decision &path = each->path;
        dmabuf |= path.chosen == path::route::dmabuf;
        peermem |= path.chosen == path::route::peermem;
        peermem_alone |=
            path.chosen == path::route::peermem && !path.uses_dmabuf();
    }
    any_dmabuf_ = dmabuf;
    any_peermem_ = peermem;
    any_peermem_alone_ = peermem_alone;
    largest_region_ = 0;
}

uint64_t router::largest_region()
{
    if (const uint64_t known = largest_region_; known != 0) {
        return known;
    }
    const lock_guard lock(mutex_);
    uint64_t least = UINT64_MAX;
    for (const routed_nic *each : nics_) {
        if (each->path.chosen != path::route::staging) {
            least = std::min(least, shared.survey.largest_region(each->name));
        }
    }
    return largest_region_ = least;
}

std::string router::obstacle()
{
    const lock_guard lock(mutex_);
    for (const routed_nic *each : nics_) {
        if (each->path.chosen != path::route::staging && !each->splits()) {
            return each->obstacle;
        }
    }
    return {};
}

void router::announce_new()
{
    const lock_guard lock(mutex_);
    unannounced_ = false;
    for (const routed_nic *each : nics_) {
        shared.announce(each->name, each->path);
    }
}

bool router::peermem_everywhere()
{
    const lock_guard lock(mutex_);
    return std::all_of(nics_.begin(), nics_.end(), [&](const routed_nic *each) {
        return each->path.chosen != path::route::dmabuf ||
               shared.survey.peermem_works(each->name);
    });
}

} // namespace rocm_dmabuf::nic
