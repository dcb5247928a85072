// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/router.h"

#include <algorithm>

namespace rocm_dmabuf::nic {

// ROCr 6.1 and 6.3 put host pages behind a VMM reservation, which ibv_reg_mr
// would register in the GPU memory's place; later ones put nothing there. On an
// interop mapping of a buffer that KFD did not allocate, amd_acquire() crashes
// the kernel.
// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/runtime.cpp#L2964
bool suits_peermem(const rocm::allocation &memory)
{
    return memory.kind == rocm::memory_kind::pool ||
           memory.kind == rocm::memory_kind::attached;
}

bool router::lacks_path(const std::string &name)
{
    return shared.decide(name, mode_).chosen == path::route::staging;
}

void router::add(routed_nic &added)
{
    const lock_guard lock(mutex_);
    if (added.claims_dmabuf || added.claims_peermem) {
        added.path = shared.decide(added.name, mode_);
    } else {
        added.path = {};
        added.path.reason = path::ucx_forbids_gpu_direct;
    }
    if (added.path.uses_dmabuf() && !added.claims_dmabuf) {
        added.path = shared.decide(added.name, path::mode::no);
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
    std::fill(lacking_paths_.begin(), lacking_paths_.end(),
              path::answer::unknown);
}

bool router::avoids_dmabuf(const routed_nic &target,
                           const rocm::allocation &memory)
{
    return mode_ != path::mode::yes &&
           shared.trial(target.name, memory).value == path::answer::no;
}

// Every query of GPU memory comes here, and an answer must never change.
bool router::leaves_no_path(const rocm::allocation &memory)
{
    const bool suits = suits_peermem(memory);
    std::atomic<path::answer> &known =
        lacking_paths_[2 * (memory.owner != nullptr ? memory.owner->index + 1
                                                    : 0) +
                       (suits ? 1 : 0)];
    if (known == path::answer::unknown) {
        const lock_guard lock(mutex_);
        const auto has_none = [&](const routed_nic *each) {
            return each->takes_dmabuf_of(memory) &&
                   avoids_dmabuf(*each, memory) &&
                   !(suits && shared.survey.peermem_works(each->name));
        };
        if (known == path::answer::unknown) {
            known = std::any_of(nics_.begin(), nics_.end(), has_none)
                        ? path::answer::yes
                        : path::answer::no;
        }
    }
    return known == path::answer::yes;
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
