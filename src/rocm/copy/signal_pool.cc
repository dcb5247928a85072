// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/copy/signal_pool.h"

namespace rocm_dmabuf::rocm {

std::shared_ptr<signal_pool> signal_pool::shared(const api &hsa)
{
    static ranked_mutex mutex;
    // Never destroyed: an interface may be opened during exit.
    static auto *const in_use = new std::weak_ptr<signal_pool>;
    const lock_guard lock(mutex);
    std::shared_ptr<signal_pool> pool = in_use->lock();
    if (pool == nullptr) {
        *in_use = pool = std::make_shared<signal_pool>(hsa);
    }
    return pool;
}

std::optional<hsa_signal_t> signal_pool::borrow() noexcept
{
    const lock_guard lock(mutex_);
    if (!idle_.empty()) {
        const hsa_signal_t taken = idle_.back();
        idle_.pop_back();
        return taken;
    }
    if (all_.size() == capacity) {
        return std::nullopt;
    }
    try {
        // So that giving one back never allocates.
        idle_.reserve(capacity);
        return all_.emplace_back(create_signal(hsa_)).get();
    } catch (const std::exception &) {
        return std::nullopt;
    }
}

void signal_pool::give_back(hsa_signal_t idle) noexcept
{
    const lock_guard lock(mutex_);
    idle_.push_back(idle);
}

signal_stock::signal_stock(const api &hsa, size_t most)
    : most_(std::min(most, signal_pool::capacity)), own_(create_signal(hsa)),
      pool_(signal_pool::shared(hsa)), free_{own_.get()}
{
}

std::optional<hsa_signal_t> signal_stock::take_free() noexcept
{
    if (free_.empty()) {
        return std::nullopt;
    }
    const hsa_signal_t taken = free_.back();
    free_.pop_back();
    return taken;
}

std::optional<hsa_signal_t> signal_stock::borrow() noexcept
{
    if (held_ >= most_) {
        return std::nullopt;
    }
    try {
        // So that putting one back never allocates.
        free_.reserve(most_);
    } catch (const std::bad_alloc &) {
        return std::nullopt;
    }
    const std::optional<hsa_signal_t> borrowed = pool_->borrow();
    held_ += borrowed ? 1 : 0;
    return borrowed;
}

void signal_stock::trim(size_t kept) noexcept
{
    for (; held_ > kept; --held_) {
        if (free_.back().handle == own_.get().handle) {
            std::swap(free_.front(), free_.back());
        }
        pool_->give_back(free_.back());
        free_.pop_back();
    }
}

} // namespace rocm_dmabuf::rocm
