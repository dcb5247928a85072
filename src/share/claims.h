// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// How an exporter learns that importers have let go of a buffer, or have ceased
// to write to it. Each importer has a seat in a shared file, and notes there
// which leases it uses. A lock on the seat shows that it lives.

#include "share/ledger.h"
#include "util/mutex.h"

#include <map>

namespace rocm_dmabuf::share {

/// The longest that a free waits for importers.
inline constexpr std::chrono::milliseconds release_timeout{500};

// Sparse, and a whole number of pages on any machine.
struct seat_page {
    /// How many of the ledger's announcements the importer has acted on.
    std::atomic<uint64_t> heard;
    std::array<char, 65536 - sizeof(uint64_t)> unused;
    /// For each slot of the ledger, the latest serial that is claimed, or 0.
    std::array<std::atomic<uint64_t>, ledger_slots> claims;
};

struct seat {
    unique_fd file; ///< the seat is taken while any copy of this is open
    uint64_t number = 0;
};

/// The exporter's side. Thread-safe.
class claim_board {
public:
    claim_board();

    /// For one thread at a time.
    seat admit();

    bool is_claimed(const lease &subject) const;
    /// Returns false if some importer still has a claim after
    /// `release_timeout`.
    bool await_no_claims(const lease &subject) const;
    /// The same for several leases, which were announced up to that count. It
    /// does not wait for an importer that has not run since it last missed
    /// this.
    bool await_release(std::initializer_list<lease> recalled,
                       uint64_t announced);

private:
    uint64_t read(uint64_t seat, size_t offset) const;
    bool claims(uint64_t seat, const lease &subject) const;
    bool is_silent(uint64_t seat);

    const unique_fd file_;
    std::atomic<uint64_t> seats_{0};
    ranked_mutex mutex_;
    /// By seat, what it had heard when a free gave up on it.
    std::map<uint64_t, uint64_t> silent_ GUARDED_BY(mutex_);
};

} // namespace rocm_dmabuf::share
