// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/runtime/handles.h"
#include "util/mutex.h"

#include <optional>
#include <vector>

namespace rocm_dmabuf::rocm {

/// The signals that a process's copy queues borrow. Each takes one of KFD's
/// 4096 events for good, and without an event ROCr cannot make the application
/// a queue. Thread-safe.
class signal_pool {
public:
    static constexpr size_t capacity = 2048;

    /// It lasts as long as anybody holds it.
    static std::shared_ptr<signal_pool> shared(const api &hsa);

    explicit signal_pool(const api &hsa) : hsa_(hsa) {}

    /// Nothing if all are lent, or ROCr will make no more.
    std::optional<hsa_signal_t> borrow() noexcept;
    void give_back(hsa_signal_t idle) noexcept;

private:
    const api &hsa_;
    ranked_mutex mutex_{lock_rank::signal_pool};
    std::vector<unique_signal> all_ GUARDED_BY(mutex_);
    std::vector<hsa_signal_t> idle_ GUARDED_BY(mutex_);
};

/// One queue's signals: one of its own, so that getting no other is only
/// back-pressure, and those that it has borrowed. For one thread at a time.
class signal_stock {
public:
    signal_stock(const api &hsa, size_t most);
    signal_stock(const signal_stock &) = delete;
    /// None may be in use.
    ~signal_stock() { trim(1); }

    std::optional<hsa_signal_t> take_free() noexcept;
    /// Nothing if it has as many as it may, or the pool has none.
    std::optional<hsa_signal_t> borrow() noexcept;
    void put_back(hsa_signal_t idle) noexcept { free_.push_back(idle); }
    /// Returns all but so many to the pool. None may be in use.
    void trim(size_t kept) noexcept;

private:
    const size_t most_;
    const unique_signal own_;
    const std::shared_ptr<signal_pool> pool_;
    size_t held_ = 1;
    std::vector<hsa_signal_t> free_;
};

} // namespace rocm_dmabuf::rocm
