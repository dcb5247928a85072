#include "config.h"

#include "share/import_cache.h"

// Unmapping is slow, so each function lets `dropped` go after the lock.

namespace rocm_dmabuf::share {

void import_cache::set_limits(limits bounds)
{
    const std::lock_guard lock(mutex_);
    limits_ = bounds;
}

import_cache::buffer_ptr import_cache::find(const ledger_view &source,
                                            const lease &identity)
{
    const std::lock_guard lock(mutex_);
    const auto found = by_identity_.find({&source, identity.serial});
    if (found == by_identity_.end()) {
        return nullptr;
    }
    oldest_first_.splice(oldest_first_.end(), oldest_first_, found->second);
    return found->second->buffer;
}

void import_cache::insert(const ledger_view &source, const lease &identity,
                          buffer_ptr buffer)
{
    const size_t size = buffer->memory().size;
    entry_list added{{&source, identity, std::move(buffer)}};
    const std::lock_guard lock(mutex_);
    // A sweep that has already run would not come back for it.
    if (source.exporter_alive() && source.holds(identity) &&
        by_identity_.emplace(key{&source, identity.serial}, added.begin())
            .second) {
        oldest_first_.splice(oldest_first_.end(), added);
        bytes_ += size;
    }
}

void import_cache::move_out(entry_list::iterator which, entry_list &dropped)
{
    bytes_ -= which->buffer->memory().size;
    by_identity_.erase({which->source, which->identity.serial});
    dropped.splice(dropped.end(), oldest_first_, which);
}

void import_cache::trim(size_t extra_bytes)
{
    entry_list dropped;
    const std::lock_guard lock(mutex_);
    const size_t extra_buffers = extra_bytes != 0 ? 1 : 0;
    for (auto next = oldest_first_.begin();
         next != oldest_first_.end() &&
         (bytes_ + extra_bytes > limits_.bytes ||
          oldest_first_.size() + extra_buffers > limits_.buffers);) {
        const auto candidate = next++;
        if (candidate->buffer.use_count() == 1) {
            move_out(candidate, dropped);
        }
    }
}

template <typename Predicate>
void import_cache::drop_if(const ledger_view &source, Predicate doomed)
{
    entry_list dropped;
    const std::lock_guard lock(mutex_);
    for (auto next = by_identity_.lower_bound({&source, 0});
         next != by_identity_.end() && next->first.first == &source;) {
        const auto candidate = (next++)->second;
        if (doomed(candidate->identity)) {
            move_out(candidate, dropped);
        }
    }
}

void import_cache::sweep(const ledger_view &source)
{
    drop_if(source, [&](const lease &identity) {
        return !source.exporter_alive() || !source.holds(identity);
    });
}

void import_cache::drop_all(const ledger_view &source)
{
    drop_if(source, [](const lease & /*identity*/) { return true; });
}

} // namespace rocm_dmabuf::share
