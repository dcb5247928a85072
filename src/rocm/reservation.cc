// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/reservation.h"

#include "rocm/allocation.h"
#include "util/error.h"

#include <sys/mman.h>

namespace rocm_dmabuf::rocm {
namespace {

// At this alignment, the GPU's page tables can use their large entries.
constexpr size_t alignment = 2 << 20;

void *map_nothing(uintptr_t address, size_t size, int flags)
{
    return mmap(pointer_to(address), size, PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
}

} // namespace

reservation::reservation(size_t size)
    : size_(size), area_(map_nothing(0, size + alignment, 0)),
      base_((address_of(area_) + alignment - 1) & ~(alignment - 1))
{
    if (area_ == MAP_FAILED) {
        throw errno_error("cannot reserve addresses for the GPUs");
    }
}

reservation::~reservation()
{
    if (area_ != nullptr) {
        munmap(area_, size_ + alignment);
    }
}

void hide_host_pages(uintptr_t base, size_t size) noexcept
{
    mprotect(pointer_to(base), size, PROT_NONE);
}

void reserve_again(uintptr_t base, size_t size) noexcept
{
    map_nothing(base, size, MAP_FIXED_NOREPLACE);
}

} // namespace rocm_dmabuf::rocm
