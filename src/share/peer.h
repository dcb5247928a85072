// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/copier.h"
#include "share/claims.h"
#include "share/socket.h"
#include "share/watcher.h"
#include "util/mutex.h"

#include <atomic>

namespace rocm_dmabuf::share {

/// What an exporter has said of a part of a registration. It owns nothing, and
/// the ledger tells whether it still holds.
struct known_piece {
    piece part;
    lease registration;
    /// Only if that can end before the registration does.
    lease allocation;
};

/// One exporter, as this process sees it. Thread-safe.
class peer {
public:
    using budget_ptr = import_cache::budget_ptr;

    peer(rocm::tracker &own, rocm::import_routes &routes, import_cache &cache,
         watcher &watching, const random_id &name, const std::string &folder);
    peer(const peer &) = delete;
    peer &operator=(const peer &) = delete;
    ~peer();

    const random_id &name() const { return name_; }

    /// Who pays for a buffer from the unpacking of its key to its first use.
    void set_default_budget(const budget_ptr &payer);

    /// Where the start of a range of the peer's lies in this process. Maps its
    /// buffer if need be. Throws if the key is stale or does not cover it, and
    /// with error_kind::timed_out for as long as the peer does not answer.
    /// `last` is tried first, and becomes the piece that was used.
    rocm::place locate(const remote_key &key, uintptr_t address, size_t length,
                       const budget_ptr &user, known_piece &last);
    /// For a write to a place that `locate` has given. The peer cannot withdraw
    /// the key while the claim is held. Throws if it already has.
    std::shared_ptr<const void> claim_write(const remote_key &key);
    /// Maps every buffer under the key, so that whatever can be refused is.
    void map_all(const remote_key &key);

    /// For a pointer that the application uses by itself: where the start of
    /// the key's range lies, with all the rest behind it. The CPU can reach it
    /// too, if the BAR is large. Throws if the range is of several buffers.
    rocm::place expose(const remote_key &key);

    /// Throws if the ledger says otherwise. No system call.
    void check_exists(const lease &claimed) const;

private:
    /// By registration serial and last byte.
    using piece_map = std::map<std::pair<uint64_t, uintptr_t>, known_piece>;

    /// One search for the buffer under an address.
    struct lookup {
        const remote_key &key;
        uintptr_t address;
        const budget_ptr &user;
        known_piece found;
    };

    bool find_piece(lookup &wanted);
    void add_piece(const known_piece &added);
    import_cache::buffer_ptr find_mapped(const known_piece &known,
                                         const budget_ptr &user);
    import_cache::buffer_ptr find_mapped(lookup &wanted);
    import_cache::buffer_ptr fetch(lookup &wanted);
    import_cache::buffer_ptr try_fetch(lookup &wanted) REQUIRES(fetch_mutex_);
    parcel ask(request_type type, lookup &wanted) REQUIRES(fetch_mutex_);
    void start_watching();

    rocm::tracker &own_;
    rocm::import_routes &routes_;
    import_cache &cache_;
    watcher &watcher_;
    const random_id name_;

    /// Held while talking to the exporter, so that each buffer comes once.
    ranked_mutex fetch_mutex_{lock_rank::fetch};
    caller caller_ GUARDED_BY(fetch_mutex_);
    std::shared_ptr<claimant> claims_ GUARDED_BY(fetch_mutex_);
    /// These three are set before `ledger_`, and never change.
    std::unique_ptr<ledger_view> owned_ledger_;
    std::shared_ptr<claimant> writes_;
    bool is_this_process_ = false;
    std::atomic<const ledger_view *> ledger_{nullptr};

    ranked_mutex pieces_mutex_;
    piece_map pieces_ GUARDED_BY(pieces_mutex_);
    size_t prune_at_ GUARDED_BY(pieces_mutex_) = 0;
    budget_ptr default_budget_ GUARDED_BY(pieces_mutex_) =
        std::make_shared<import_cache::budget>();

    std::atomic<bool> lacks_watcher_{false};
};

} // namespace rocm_dmabuf::share
