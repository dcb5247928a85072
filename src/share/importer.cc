// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/importer.h"

#include "rocm/spare_descriptors.h"
#include "share/socket.h"
#include "util/error.h"

#include <algorithm>

namespace rocm_dmabuf::share {

void importer::look_in(const std::string &folder)
{
    const lock_guard lock(mutex_);
    folder_ = folder;
}

std::optional<obstacle> importer::obstacle_to(const random_id &exporter)
{
    std::string folder;
    {
        const lock_guard lock(mutex_);
        const auto known = obstacles_.find(exporter);
        if (known != obstacles_.end()) {
            return known->second;
        }
        folder = folder_;
    }
    std::optional<obstacle> found;
    bool presumed = false;
    try {
        found = find_obstacle(exporter, folder);
    } catch (const error &failure) {
        presumed = failure.kind() == error_kind::no_descriptors ||
                   failure.kind() == error_kind::no_memory;
        // One that has stopped is at least there, and of our user.
        if (!presumed && failure.kind() != error_kind::timed_out) {
            found =
                obstacle{failure.what(), failure.kind() == error_kind::peer_gone
                                             ? obstacle::absent
                                             : obstacle::refused};
        }
    }
    const lock_guard lock(mutex_);
    if (presumed) {
        presumed_.insert(exporter);
    }
    return obstacles_.emplace(exporter, std::move(found)).first->second;
}

bool importer::is_only_presumed(const random_id &exporter)
{
    const lock_guard lock(mutex_);
    return presumed_.count(exporter) != 0;
}

bool importer::can_map_all(const locations &accessors, const locations &owners)
{
    return std::all_of(
        owners.begin(), owners.end(), [&](rocm::gpu_location owner) {
            return std::count(accessors.begin(), accessors.end(), owner) != 0 ||
                   std::any_of(accessors.begin(), accessors.end(),
                               [&](rocm::gpu_location each) {
                                   return routes_.links.can_map(each, owner);
                               });
        });
}

std::optional<obstacle> importer::find_obstacle(const random_id &exporter,
                                                const std::string &folder)
{
    const reply greeting = rocm::spare_descriptors::cover(
        [&] { return call(exporter, request{}, folder).message; });
    const locations theirs(greeting.gpus.begin(),
                           greeting.gpus.begin() + greeting.gpu_count);
    locations ours;
    for (const rocm::gpu &each : routes_.rocm.gpus) {
        ours.push_back(each.location);
    }
    // UCP may abort unless both ends come to the same answer.
    // https://github.com/openucx/ucx/blob/v1.16.0/src/ucp/wireup/wireup.c#L1617
    if (can_map_all(ours, theirs) && can_map_all(theirs, ours)) {
        return std::nullopt;
    }
    return obstacle{"KFD cannot map the memory of one process's GPU for any "
                    "of the other's, and no other import keeps it in VRAM",
                    obstacle::gpus_unlinked};
}

std::shared_ptr<peer> importer::connect(const random_id &exporter,
                                        const import_cache::budget_ptr &user)
{
    const lock_guard lock(mutex_);
    std::shared_ptr<peer> found = peers_[exporter].lock();
    if (found == nullptr) {
        for (auto next = peers_.begin(); next != peers_.end();) {
            next =
                next->second.expired() ? peers_.erase(next) : std::next(next);
        }
        found = std::make_shared<peer>(
            exporter,
            std::make_unique<contact>(own_, routes_, cache_, exporter, folder_),
            watcher_);
        peers_[exporter] = found;
    }
    if (user != nullptr) {
        found->set_default_budget(user);
    }
    return found;
}

std::shared_ptr<peer> importer::connected(const random_id &exporter)
{
    const lock_guard lock(mutex_);
    const auto known = peers_.find(exporter);
    return known != peers_.end() ? known->second.lock() : nullptr;
}

} // namespace rocm_dmabuf::share
