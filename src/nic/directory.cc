// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/directory.h"

#include "path/pci.h"

#include <algorithm>

namespace rocm_dmabuf::nic {
namespace {

thread_local std::optional<std::weak_ptr<router>> opened_here;

counter cause_of(const error &failure)
{
    switch (failure.kind()) {
    case error_kind::no_descriptors:
        return counter::fallbacks_no_descriptors;
    case error_kind::unsupported:
        return counter::fallbacks_no_dmabuf;
    case error_kind::invalid_argument:
        return counter::fallbacks_nic_refused;
    default:
        return counter::fallbacks_export_failed;
    }
}

} // namespace

directory::directory(const rocm::runtime &rocm, const services &ucx)
    : survey(path::runtime_of(rocm)), ucx(ucx)
{
}

path::decision directory::decide(const std::string &nic_name, path::mode wanted)
{
    return survey.decide(nic_name, wanted,
                         ucx.stages_single_ranges
                             ? path::deciding_gpu::nearest
                             : path::deciding_gpu::farthest);
}

path::finding directory::trial(const std::string &nic_name,
                               const rocm::allocation &memory)
{
    if (memory.owner != nullptr) {
        return survey.trial(nic_name, {memory.owner->pci.name()});
    }
    // An import may lie on any GPU, even a hidden one.
    std::vector<std::string> gpus;
    for (const path::pci_position &each : path::locate_amd_gpus()) {
        gpus.push_back(each.address());
    }
    return survey.trial(nic_name, gpus);
}

void directory::domain_opened(const std::shared_ptr<router> &opened)
{
    const lock_guard lock(mutex_);
    open_.push_back(opened);
    opened_here = opened;
}

void directory::domain_closed(const router &closed)
{
    const lock_guard lock(mutex_);
    open_.erase(std::find_if(open_.begin(), open_.end(), [&](const auto &each) {
        return each.get() == &closed;
    }));
}

// A context that does not want our domain closes it at once. Its NICs must not
// fall to the router of an earlier one.
std::shared_ptr<router> directory::current()
{
    const lock_guard lock(mutex_);
    if (!opened_here) {
        return open_.empty() ? nullptr : open_.back();
    }
    const auto found =
        std::find(open_.begin(), open_.end(), opened_here->lock());
    return found != open_.end() ? *found : nullptr;
}

void directory::announce(const std::string &nic_name,
                         const path::decision &path)
{
    const std::string line = nic_name + path::announcement +
                             path::name_of(path.chosen) + ": " + path.reason;
    const lock_guard lock(mutex_);
    if (announced_.insert(line).second) {
        ucx.inform(line);
    }
    if (!path.warning.empty() && !std::exchange(warned_, true)) {
        ucx.warn(path.warning);
    }
}

void directory::warn_of_eviction(const std::string &warning)
{
    if (!eviction_warned_.exchange(true)) {
        ucx.warn(warning);
    }
}

void directory::warn_of_double_count(const std::string &warning)
{
    if (!warning.empty() && !double_count_warned_.exchange(true)) {
        ucx.warn(warning);
    }
}

void directory::note_fallback(counter cause, const char *consequence,
                              const char *reason) const
{
    if (count(cause) == 0) {
        ucx.warn(std::string(consequence) + ": " + reason);
    }
}

void directory::note_fallback(const error &cause, const char *consequence) const
{
    note_fallback(cause_of(cause), consequence, cause.what());
}

} // namespace rocm_dmabuf::nic
