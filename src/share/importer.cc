// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/importer.h"

#include "rocm/spare_descriptors.h"
#include "share/socket.h"
#include "util/error.h"

#include <algorithm>

namespace rocm_dmabuf::share {

std::optional<obstacle> importer::obstacle_to(const random_id &exporter)
{
    {
        const lock_guard lock(mutex_);
        const auto known = obstacles_.find(exporter);
        if (known != obstacles_.end()) {
            return known->second;
        }
    }
    std::optional<obstacle> found;
    bool presumed = false;
    try {
        found = find_obstacle(exporter);
    } catch (const error &failure) {
        presumed = failure.kind() == error_kind::no_descriptors ||
                   failure.kind() == error_kind::no_memory;
        // One that has stopped is at least there, and of our user.
        if (!presumed && failure.kind() != error_kind::timed_out) {
            found = obstacle{failure.what()};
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

std::optional<obstacle> importer::find_obstacle(const random_id &exporter)
{
    const reply greeting = rocm::spare_descriptors::cover(
        [&] { return call(exporter, request{}).message; });
    for (size_t i = 0; i < greeting.gpu_count; ++i) {
        const rocm::gpu_location theirs = greeting.gpus[i];
        if (rocm_.gpu_at(theirs) == nullptr &&
            std::none_of(rocm_.gpus.begin(), rocm_.gpus.end(),
                         [&](const rocm::gpu &ours) {
                             return links_.can_map(ours.location, theirs);
                         })) {
            return obstacle{
                "KFD cannot map the memory of the peer's GPU for any "
                "of ours, and no other import keeps it in VRAM",
                true};
        }
    }
    return std::nullopt;
}

std::shared_ptr<peer> importer::connect(const random_id &exporter,
                                        const import_cache::budget_ptr &user)
{
    const lock_guard lock(mutex_);
    std::weak_ptr<peer> &known = peers_[exporter];
    std::shared_ptr<peer> found = known.lock();
    if (found == nullptr) {
        found = std::make_shared<peer>(rocm_, links_, cache_, exporter);
        known = found;
    }
    found->set_default_budget(user);
    return found;
}

std::shared_ptr<peer> importer::connected(const random_id &exporter)
{
    const lock_guard lock(mutex_);
    const auto known = peers_.find(exporter);
    return known != peers_.end() ? known->second.lock() : nullptr;
}

} // namespace rocm_dmabuf::share
