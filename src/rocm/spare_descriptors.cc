#include "config.h"

#include "rocm/spare_descriptors.h"

#include "util/unique_fd.h"

#include <sys/eventfd.h>

#include <array>
#include <mutex>

namespace rocm_dmabuf::rocm {
namespace {

struct stock {
    std::mutex mutex;
    unsigned keepers = 0;
    unsigned loans = 0;
    /// A first import needs a socket, a ledger, a dma-buf and KFD.
    std::array<unique_fd, 4> spare;

    void settle()
    {
        const bool wanted = keepers != 0 && loans == 0;
        for (unique_fd &each : spare) {
            if (each.valid() != wanted) {
                each.reset(wanted ? eventfd(0, EFD_CLOEXEC) : -1);
            }
        }
    }
};

void update(void (*change)(stock &))
{
    // Never destroyed: a domain may be closed during exit.
    static auto *const instance = new stock;
    const std::lock_guard lock(instance->mutex);
    change(*instance);
    instance->settle();
}

} // namespace

spare_descriptors::spare_descriptors()
{
    update([](stock &all) { ++all.keepers; });
}

spare_descriptors::~spare_descriptors()
{
    update([](stock &all) { --all.keepers; });
}

void spare_descriptors::replenish() noexcept
{
    update([](stock & /*all*/) {});
}

spare_descriptors::loan::loan()
{
    update([](stock &all) { ++all.loans; });
}

spare_descriptors::loan::~loan()
{
    update([](stock &all) { --all.loans; });
}

} // namespace rocm_dmabuf::rocm
