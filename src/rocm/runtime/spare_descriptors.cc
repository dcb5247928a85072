// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/runtime/spare_descriptors.h"

#include "util/mutex.h"
#include "util/unique_fd.h"

#include <sys/eventfd.h>

#include <array>
#include <atomic>

namespace rocm_dmabuf::rocm {
namespace {

std::atomic<bool> is_keeping;

struct stock {
    ranked_mutex mutex;
    int keepers GUARDED_BY(mutex) = 0;
    int loans GUARDED_BY(mutex) = 0;
    /// A first import needs a socket, a ledger, its bell, a seat, a dma-buf and
    /// KFD.
    std::array<unique_fd, 6> spare GUARDED_BY(mutex);

    void settle() REQUIRES(mutex)
    {
        const bool wanted = is_keeping && keepers != 0 && loans == 0;
        for (unique_fd &each : spare) {
            if (each.valid() != wanted) {
                each.reset(wanted ? eventfd(0, EFD_CLOEXEC) : -1);
            }
        }
    }
};

void update(int keepers, int loans)
{
    // Never destroyed: a domain may be closed during exit.
    static auto *const instance = new stock;
    const lock_guard lock(instance->mutex);
    instance->keepers += keepers;
    instance->loans += loans;
    instance->settle();
}

} // namespace

spare_descriptors::spare_descriptors()
{
    update(1, 0);
}

spare_descriptors::~spare_descriptors()
{
    update(-1, 0);
}

void spare_descriptors::start_keeping()
{
    is_keeping = true;
    replenish();
}

void spare_descriptors::replenish() noexcept
{
    update(0, 0);
}

spare_descriptors::loan::loan()
{
    update(0, 1);
}

spare_descriptors::loan::~loan()
{
    update(0, -1);
}

} // namespace rocm_dmabuf::rocm
