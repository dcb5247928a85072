// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// How an exporter learns that importers have let go of a buffer, or have ceased
// to write under a key. Each importer holds a record lock for as long as it has
// not, and the kernel drops the locks of one that dies. Those for buffers are
// on the ledger's file, and those for writes on its bell.

#include "share/ledger.h"
#include "util/mutex.h"
#include "util/unique_fd.h"

#include <map>
#include <memory>

namespace rocm_dmabuf::share {

/// The longest that a free waits for importers.
inline constexpr std::chrono::milliseconds release_timeout{500};

/// An importer's claims on the leases of one exporter. Thread-safe.
class claimant : public std::enable_shared_from_this<claimant> {
public:
    explicit claimant(unique_fd file);

    int file() const { return file_.get(); }

    /// The claim lasts as long as the pointer, which is the same for all that
    /// hold it at one time. Throws if the kernel refuses.
    std::shared_ptr<const void> claim(const lease &wanted);
    bool claims_any_revoked(const ledger_view &book);

private:
    struct held {
        lease subject;
        std::weak_ptr<const void> holders;
    };

    void release(uint64_t serial) noexcept;

    const unique_fd file_;
    uint32_t tag_ = 0; ///< tells us from the other importers
    ranked_mutex mutex_;
    std::map<uint64_t, held> claims_ GUARDED_BY(mutex_); ///< by serial
};

bool is_claimed(int file, const lease &subject);
/// Returns false if some importer still has a claim after `release_timeout`.
bool await_no_claims(int file, const lease &subject);

/// An exporter's view of the claims on its buffers. Thread-safe.
class claim_watch {
public:
    explicit claim_watch(int ledger) : ledger_(ledger) {}

    /// Waits until nobody claims the buffer. Returns false if an importer has
    /// run out of time, which is then not waited for again until it catches up.
    bool await_release(const lease &buffer);

private:
    std::map<uint32_t, off_t> responsive_claims(uint64_t serial);

    const int ledger_;
    ranked_mutex mutex_;
    std::map<uint32_t, off_t>
        overdue_ GUARDED_BY(mutex_); ///< a claim of each, by tag
};

} // namespace rocm_dmabuf::share
