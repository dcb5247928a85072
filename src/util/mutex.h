// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The standard mutexes, with a rank and with the annotations that Clang's
// -Wthread-safety needs and libstdc++ lacks.

#include "util/lock_order.h"

#include <mutex>
#include <shared_mutex>

#ifdef __clang__
#define LOCK_ATTRIBUTE(attribute) __attribute__((attribute))
#else
#define LOCK_ATTRIBUTE(attribute)
#endif

#define GUARDED_BY(mutex) LOCK_ATTRIBUTE(guarded_by(mutex))
#define REQUIRES(mutex) LOCK_ATTRIBUTE(requires_capability(mutex))

namespace rocm_dmabuf {

template <typename Native>
class LOCK_ATTRIBUTE(capability("mutex")) ranked {
public:
    constexpr explicit ranked(lock_rank rank = lock_rank::leaf) : rank_(rank) {}

    void lock() LOCK_ATTRIBUTE(acquire_capability())
    {
        check_lock_order(rank_);
        native_.lock();
        count_lock(rank_, 1);
    }

    bool try_lock() LOCK_ATTRIBUTE(try_acquire_capability(true))
    {
        const bool taken = native_.try_lock();
        count_lock(rank_, taken ? 1 : 0);
        return taken;
    }

    void unlock() LOCK_ATTRIBUTE(release_capability())
    {
        count_lock(rank_, -1);
        native_.unlock();
    }

    void lock_shared() LOCK_ATTRIBUTE(acquire_shared_capability())
    {
        check_lock_order(rank_);
        native_.lock_shared();
        count_lock(rank_, 1);
    }

    void unlock_shared() LOCK_ATTRIBUTE(release_shared_capability())
    {
        count_lock(rank_, -1);
        native_.unlock_shared();
    }

private:
    Native native_;
    const lock_rank rank_;
};

using ranked_mutex = ranked<std::mutex>;
using ranked_recursive_mutex = ranked<std::recursive_mutex>;
using ranked_shared_mutex = ranked<std::shared_mutex>;

template <typename Mutex>
class LOCK_ATTRIBUTE(scoped_lockable) lock_guard {
public:
    explicit lock_guard(Mutex &mutex) LOCK_ATTRIBUTE(acquire_capability(mutex))
        : held_(mutex)
    {
    }
    lock_guard(Mutex &mutex, std::adopt_lock_t adopt) REQUIRES(mutex)
        : held_(mutex, adopt)
    {
    }
    ~lock_guard() LOCK_ATTRIBUTE(release_capability()) = default;

private:
    const std::lock_guard<Mutex> held_;
};

class LOCK_ATTRIBUTE(scoped_lockable) shared_guard {
public:
    explicit shared_guard(ranked_shared_mutex &mutex)
        LOCK_ATTRIBUTE(acquire_shared_capability(mutex))
        : held_(mutex)
    {
    }
    ~shared_guard() LOCK_ATTRIBUTE(release_capability()) = default;

private:
    const std::shared_lock<ranked_shared_mutex> held_;
};

} // namespace rocm_dmabuf
