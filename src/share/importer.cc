// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/importer.h"

#include "rocm/runtime/spare_descriptors.h"
#include "share/socket.h"
#include "util/error.h"

namespace rocm_dmabuf::share {

void importer::use_gpus(rocm::tracker &own, rocm::topology &links,
                        rocm::import_routes::attachment_test stays)
{
    own_.reset(new own_gpus{own, {own.rocm(), links, std::move(stays)}});
}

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
        rocm::spare_descriptors::cover([&] { knock(exporter, folder); });
    } catch (const error &failure) {
        presumed = failure.kind() == error_kind::no_descriptors ||
                   failure.kind() == error_kind::no_memory;
        if (!presumed) {
            found = obstacle{failure.what(),
                             failure.kind() == error_kind::peer_gone};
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
            std::make_unique<contact>(own_, cache_, exporter, folder_),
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
