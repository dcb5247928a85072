// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "share/claims.h"

#include <unordered_map>

namespace rocm_dmabuf::share {

/// An importer's claims on the leases of one exporter. Thread-safe.
class claimant : public std::enable_shared_from_this<claimant> {
public:
    explicit claimant(seat given);
    claimant(const claimant &) = delete;
    ~claimant();

    /// The claims last as long as the pointer. The exporter waits for them only
    /// if its ledger still holds the leases after this call.
    std::shared_ptr<const void> claim(const lease &first,
                                      const lease &second = {});

    bool has(uint64_t serial);
    /// The serials of those that have been revoked: all, if the exporter is
    /// dead.
    std::vector<uint64_t> revoked_in(const ledger_view &book);

    void note_heard(uint64_t announced) { page_->heard = announced; }

private:
    struct held {
        uint64_t slot;
        size_t count;
    };
    struct token;

    void hold(const lease &wanted);
    void release(const lease &ended) noexcept;

    const parent_only_fd file_;
    seat_page *const page_;
    ranked_mutex mutex_;
    std::unordered_map<uint64_t, held> by_serial_ GUARDED_BY(mutex_);
};

} // namespace rocm_dmabuf::share
