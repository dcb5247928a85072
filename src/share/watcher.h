// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "share/claimant.h"
#include "share/import_cache.h"

#include <thread>

namespace rocm_dmabuf::share {

/// What an exporter gives an importer when they first meet.
struct exporter_files {
    exporter_files(int ledger, unique_fd bell, seat given)
        : book(ledger), bell(std::move(bell)),
          claims(std::make_shared<claimant>(std::move(given)))
    {
    }

    const ledger_view book;
    const unique_fd bell;
    const std::shared_ptr<claimant> claims;
};

/// One thread that lets go of what peers have recalled, and of everything of
/// one that has left. It runs while there is a peer. Thread-safe.
class watcher {
public:
    using files_ptr = std::shared_ptr<const exporter_files>;

    explicit watcher(import_cache &cache) : cache_(cache) {}

    /// Keeps the pointer until `remove`, or until the exporter has left.
    void add(const files_ptr &files);
    /// Does nothing if they are not watched.
    void remove(const exporter_files &files) noexcept;

private:
    using clock = std::chrono::steady_clock;

    struct watched {
        files_ptr files;
        std::optional<uint64_t> heard{}; ///< so many announcements
        /// Serials that have ended, but that a copy or a pointer still claims.
        std::vector<uint64_t> lingering{};
        clock::time_point awaited_until{};
        bool has_left = false;
    };
    using peer_map = std::map<const exporter_files *, watched>;

    void start() REQUIRES(mutex_);
    peer_map::node_type take_out(peer_map::iterator which) REQUIRES(mutex_);
    void run(int epoll);
    /// Returns how soon they must be looked at again, if no bell rings.
    std::chrono::milliseconds look_at_all() REQUIRES(mutex_);
    void hear(watched &peer);
    void forget_released(watched &peer);

    import_cache &cache_;

    /// Held while the thread is started or joined.
    ranked_mutex setup_mutex_{lock_rank::watcher_setup};
    ranked_mutex mutex_{lock_rank::watched};
    std::thread thread_ GUARDED_BY(mutex_);
    unique_fd epoll_ GUARDED_BY(mutex_); ///< open while the thread runs
    unique_fd wakeup_ GUARDED_BY(mutex_);
    peer_map peers_ GUARDED_BY(mutex_);
};

} // namespace rocm_dmabuf::share
