// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "share/peer.h"
#include "util/mutex.h"

namespace rocm_dmabuf::share {

/// Why this process cannot use an exporter's memory.
struct obstacle {
    std::string reason;
    /// The exporter answers, but its buffers would have to leave VRAM.
    bool gpus_unlinked = false;
};

/// This process's peers. Every worker shares them, and so their mappings.
/// It must outlive them. Thread-safe.
class importer {
public:
    importer(const rocm::runtime &rocm, rocm::topology &links)
        : rocm_(rocm), links_(links)
    {
    }

    import_cache &cache() { return cache_; }

    /// The exporter is asked once: UCP cannot cope with a change of mind. If a
    /// passing failure keeps it from answering, it is presumed reachable, and
    /// each of its keys is judged when it is unpacked.
    std::optional<obstacle> obstacle_to(const random_id &exporter);
    bool is_only_presumed(const random_id &exporter);

    /// The peer's buffers stay mapped while somebody holds the pointer.
    std::shared_ptr<peer> connect(const random_id &exporter,
                                  const import_cache::budget_ptr &user);
    /// Null if nobody holds that peer.
    std::shared_ptr<peer> connected(const random_id &exporter);

private:
    std::optional<obstacle> find_obstacle(const random_id &exporter);

    const rocm::runtime &rocm_;
    rocm::topology &links_;
    import_cache cache_;

    ranked_mutex mutex_{lock_rank::importer};
    std::map<random_id, std::optional<obstacle>> obstacles_ GUARDED_BY(mutex_);
    std::set<random_id> presumed_ GUARDED_BY(mutex_);
    std::map<random_id, std::weak_ptr<peer>> peers_ GUARDED_BY(mutex_);
};

} // namespace rocm_dmabuf::share
