#pragma once

#include "rocm/imported_buffer.h"
#include "share/ledger.h"

#include <list>
#include <map>
#include <mutex>

namespace rocm_dmabuf::share {

/// The buffers of all peers that this process has mapped, by identity. A copy
/// holds a reference to its buffer, which therefore outlives its entry here.
/// Thread-safe.
class import_cache {
public:
    using buffer_ptr = std::shared_ptr<rocm::imported_buffer>;

    struct limits {
        size_t bytes;
        size_t buffers;
    };

    void set_limits(limits bounds);

    /// `source` is the peer's ledger, which also identifies the peer.
    buffer_ptr find(const ledger_view &source, const lease &identity);
    void insert(const ledger_view &source, const lease &identity,
                buffer_ptr buffer);

    /// Drops the least recently used idle buffers until the limits hold, with
    /// room for one more of `extra_bytes` if that is not 0.
    void trim(size_t extra_bytes = 0);
    /// Drops what the peer has freed, or everything if it has died.
    void sweep(const ledger_view &source);
    void drop_all(const ledger_view &source);

private:
    using key = std::pair<const ledger_view *, uint64_t>;
    struct entry {
        const ledger_view *source;
        lease identity;
        buffer_ptr buffer;
    };
    using entry_list = std::list<entry>;

    template <typename Predicate>
    void drop_if(const ledger_view &source, Predicate doomed);
    void move_out(entry_list::iterator which, entry_list &dropped);

    std::mutex mutex_;
    limits limits_{SIZE_MAX, SIZE_MAX};
    size_t bytes_ = 0;
    entry_list oldest_first_;
    std::map<key, entry_list::iterator> by_identity_;
};

} // namespace rocm_dmabuf::share
