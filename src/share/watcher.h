// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "share/claims.h"
#include "share/import_cache.h"

#include <thread>

namespace rocm_dmabuf::share {

/// One thread that lets go of the buffers that peers have freed, or of all
/// those of one that has died, and of the claims of finished writes. It runs
/// while there is a peer. Thread-safe.
class watcher {
public:
    explicit watcher(import_cache &cache) : cache_(cache) {}

    /// `writes` has the exporter's bell. It and the ledger must last until
    /// `remove`.
    void add(const ledger_view &book, claimant &writes);
    /// Does nothing if it was never added.
    void remove(const ledger_view &book) noexcept;

private:
    using clock = std::chrono::steady_clock;

    struct watched {
        claimant *writes;
        std::optional<uint32_t> seen{};  ///< an epoch
        std::optional<uint32_t> swept{}; ///< one with nothing left to drop
        clock::time_point awaited_until{};
        bool is_gone = false;
    };

    void start() REQUIRES(setup_mutex_);
    void stop_if_needless() noexcept REQUIRES(setup_mutex_);
    void run();
    /// Returns false if a copy still holds something that has been revoked.
    bool sweep(const ledger_view &book, claimant &writes);
    /// Returns how soon it must be looked at again, if no bell rings.
    std::chrono::milliseconds look_at(const ledger_view &book, watched &state);

    import_cache &cache_;

    ranked_mutex setup_mutex_{lock_rank::watcher_setup};
    std::thread thread_ GUARDED_BY(setup_mutex_);
    /// These two change only while there is no thread.
    unique_fd epoll_;
    unique_fd wakeup_;

    ranked_mutex mutex_{lock_rank::watched};
    std::map<const ledger_view *, watched> peers_ GUARDED_BY(mutex_);
    bool closing_ GUARDED_BY(mutex_) = false;
};

} // namespace rocm_dmabuf::share
