// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/import_cache.h"

// Unmapping is slow, so each function lets `dropped` go after the lock.

namespace rocm_dmabuf::share {

void import_cache::set_limits(budget &of, amount most)
{
    const lock_guard lock(mutex_);
    of.most_ = most;
}

void import_cache::add_queue(rocm::copy_queue &added)
{
    const lock_guard lock(queues_mutex_);
    queues_.insert(&added);
}

void import_cache::remove_queue(rocm::copy_queue &removed)
{
    const lock_guard lock(queues_mutex_);
    queues_.erase(&removed);
}

void import_cache::release_finished()
{
    const lock_guard lock(queues_mutex_);
    for (rocm::copy_queue *each : queues_) {
        each->release_finished();
    }
}

void import_cache::charge(entry &which, const budget_ptr &payer)
{
    const size_t size = which.buffer->memory().size;
    if (which.payer != nullptr) {
        which.payer->used_.bytes -= size;
        --which.payer->used_.buffers;
    }
    which.payer = payer;
    if (payer != nullptr) {
        payer->used_.bytes += size;
        ++payer->used_.buffers;
    }
}

import_cache::buffer_ptr import_cache::find(const ledger_view &source,
                                            const lease &identity,
                                            const budget_ptr &user)
{
    const lock_guard lock(mutex_);
    const auto found = by_identity_.find({&source, identity.serial});
    if (found == by_identity_.end() || !source.holds(identity)) {
        return nullptr;
    }
    entry &used = *found->second;
    if (user != nullptr && user != used.payer) {
        charge(used, user);
    }
    oldest_first_.splice(oldest_first_.end(), oldest_first_, found->second);
    return used.buffer;
}

bool import_cache::insert(const ledger_view &source, const lease &identity,
                          buffer_ptr buffer, const budget_ptr &user)
{
    entry_list added{{&source, identity.serial, std::move(buffer), nullptr}};
    const lock_guard lock(mutex_);
    // The watcher would not come back for it.
    if (!source.exporter_alive() || !source.holds(identity) ||
        !by_identity_.emplace(key{&source, identity.serial}, added.begin())
             .second) {
        return false;
    }
    charge(added.front(), user);
    oldest_first_.splice(oldest_first_.end(), added);
    return true;
}

void import_cache::move_out(entry_list::iterator which, entry_list &dropped)
{
    charge(*which, nullptr);
    by_identity_.erase({which->source, which->serial});
    dropped.splice(dropped.end(), oldest_first_, which);
}

void import_cache::trim(const budget &of, size_t extra_bytes)
{
    entry_list dropped;
    const lock_guard lock(mutex_);
    const size_t extra_buffers = extra_bytes != 0 ? 1 : 0;
    for (auto next = oldest_first_.begin();
         next != oldest_first_.end() &&
         (of.used_.bytes + extra_bytes > of.most_.bytes ||
          of.used_.buffers + extra_buffers > of.most_.buffers);) {
        const auto candidate = next++;
        if (candidate->payer.get() == &of && candidate->is_idle()) {
            move_out(candidate, dropped);
        }
    }
}

void import_cache::drop(const ledger_view &source, uint64_t serial)
{
    entry_list dropped;
    const lock_guard lock(mutex_);
    const auto found = by_identity_.find({&source, serial});
    if (found != by_identity_.end()) {
        move_out(found->second, dropped);
    }
}

void import_cache::drop_all(const ledger_view &source)
{
    entry_list dropped;
    const lock_guard lock(mutex_);
    for (auto next = by_identity_.lower_bound({&source, 0});
         next != by_identity_.end() && next->first.first == &source;) {
        move_out((next++)->second, dropped);
    }
}

} // namespace rocm_dmabuf::share
