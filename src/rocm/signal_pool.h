// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/handles.h"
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

} // namespace rocm_dmabuf::rocm
