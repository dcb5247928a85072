// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "share/peer.h"
#include "util/mutex.h"

namespace rocm_dmabuf::share {

/// Why this process cannot use an exporter's memory.
struct obstacle {
    std::string reason;
    /// It has no socket that we can see, rather than being another user's.
    bool is_absent;
};

/// This process's peers. Every worker shares them, and so their mappings.
/// It must outlive them. Thread-safe.
class importer {
public:
    /// Called once, before any key is used. Peers can be met without it.
    void use_gpus(rocm::tracker &own, rocm::topology &links,
                  rocm::import_routes::attachment_test stays);

    /// For the exporters of other network namespaces, from now on.
    void look_in(const std::string &folder);

    import_cache &cache() { return cache_; }

    /// The exporter's socket is tried once: UCP cannot cope with a change of
    /// mind. After a passing failure it is presumed reachable. Either way, each
    /// of its keys is judged when it is unpacked.
    std::optional<obstacle> obstacle_to(const random_id &exporter);
    bool is_only_presumed(const random_id &exporter);

    /// The peer's buffers stay mapped while somebody holds the pointer. Unless
    /// `user` is null, it pays for those that are mapped ahead of their use.
    std::shared_ptr<peer> connect(const random_id &exporter,
                                  const import_cache::budget_ptr &user);
    /// Null if nobody holds that peer.
    std::shared_ptr<peer> connected(const random_id &exporter);

private:
    std::unique_ptr<own_gpus> own_;
    import_cache cache_;
    watcher watcher_{cache_};

    ranked_mutex mutex_{lock_rank::importer};
    std::map<random_id, std::optional<obstacle>> obstacles_ GUARDED_BY(mutex_);
    std::string folder_ GUARDED_BY(mutex_);
    std::set<random_id> presumed_ GUARDED_BY(mutex_);
    std::map<random_id, std::weak_ptr<peer>> peers_ GUARDED_BY(mutex_);
};

} // namespace rocm_dmabuf::share
