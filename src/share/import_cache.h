// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/copy/copy_queue.h"
#include "rocm/memory/imported_buffer.h"
#include "share/ledger.h"
#include "util/mutex.h"

#include <list>
#include <map>
#include <set>

namespace rocm_dmabuf::share {

/// The buffers of all peers that this process has mapped, by identity. One that
/// is dropped stays mapped for the copies and pointers that hold it.
/// Thread-safe.
class import_cache {
public:
    using buffer_ptr = std::shared_ptr<rocm::peer_buffer>;

    struct amount {
        size_t bytes;
        size_t buffers;
    };

    /// One domain's share of the cache. A buffer counts against the domain that
    /// used it last.
    class budget {
        friend class import_cache;
        amount most_{SIZE_MAX, SIZE_MAX};
        amount used_{};
    };
    using budget_ptr = std::shared_ptr<budget>;

    void set_limits(budget &of, amount most);

    /// The queues whose commands may hold buffers.
    void add_queue(rocm::copy_queue &added);
    void remove_queue(rocm::copy_queue &removed);

    /// Has them let go of what their finished commands hold, since the
    /// application may never call progress again.
    void release_finished();

    /// `source` is the peer's ledger, which also identifies the peer. With no
    /// `user`, the buffer stays in the budget that it is in.
    buffer_ptr find(const ledger_view &source, const lease &identity,
                    const budget_ptr &user);
    /// Returns false if the peer has revoked the buffer meanwhile.
    bool insert(const ledger_view &source, const lease &identity,
                buffer_ptr buffer, const budget_ptr &user);

    /// Drops a budget's least recently used idle buffers until its limits hold,
    /// with room for one more of `extra_bytes` if that is not 0.
    void trim(const budget &of, size_t extra_bytes = 0);
    /// Does nothing if no buffer has that serial.
    void drop(const ledger_view &source, uint64_t serial);
    void drop_all(const ledger_view &source);

private:
    using key = std::pair<const ledger_view *, uint64_t>;
    struct entry {
        const ledger_view *source;
        uint64_t serial;
        buffer_ptr buffer;
        budget_ptr payer;

        bool is_idle() const { return buffer.use_count() == 1; }
    };
    using entry_list = std::list<entry>;

    static void charge(entry &which, const budget_ptr &payer);
    void move_out(entry_list::iterator which, entry_list &dropped)
        REQUIRES(mutex_);

    ranked_mutex mutex_;
    entry_list oldest_first_ GUARDED_BY(mutex_);
    std::map<key, entry_list::iterator> by_identity_ GUARDED_BY(mutex_);

    ranked_mutex queues_mutex_{lock_rank::queue_list};
    std::set<rocm::copy_queue *> queues_ GUARDED_BY(queues_mutex_);
};

} // namespace rocm_dmabuf::share
