// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/import_cache.h"

// Unmapping is slow, so each function lets `dropped` go after the lock.

namespace rocm_dmabuf::share {
namespace {

bool is_revoked(const ledger_view &source, const lease &identity)
{
    return !source.exporter_alive() || !source.holds(identity);
}

} // namespace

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
    entry_list added{{&source, identity, std::move(buffer), nullptr}};
    const lock_guard lock(mutex_);
    // A sweep that has already run would not come back for it.
    if (is_revoked(source, identity) ||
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
    by_identity_.erase({which->source, which->identity.serial});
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

template <typename Predicate>
void import_cache::drop_if(const ledger_view &source, Predicate doomed)
{
    entry_list dropped;
    const lock_guard lock(mutex_);
    for (auto next = by_identity_.lower_bound({&source, 0});
         next != by_identity_.end() && next->first.first == &source;) {
        const auto candidate = (next++)->second;
        if (doomed(*candidate)) {
            move_out(candidate, dropped);
        }
    }
}

bool import_cache::drop_revoked(const ledger_view &source)
{
    bool all_dropped = true;
    drop_if(source, [&](const entry &each) {
        if (!is_revoked(source, each.identity)) {
            return false;
        }
        const bool idle = each.is_idle();
        all_dropped = all_dropped && idle;
        return idle;
    });
    return all_dropped;
}

bool import_cache::sweep(const ledger_view &source)
{
    if (drop_revoked(source)) {
        return true;
    }
    release_finished();
    return drop_revoked(source);
}

void import_cache::drop_all(const ledger_view &source)
{
    drop_if(source, [](const entry & /*each*/) { return true; });
}

} // namespace rocm_dmabuf::share
