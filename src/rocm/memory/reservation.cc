// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/reservation.h"

#include "rocm/memory/allocation.h"
#include "util/error.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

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

// UCX can have registered nothing here, so its hook in libc is passed by. UCX
// 1.22 would search all earlier unmaps for each one that it hears of.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucs/datastruct/interval_tree.c
reservation::~reservation()
{
    if (area_ != nullptr) {
        syscall(SYS_munmap, area_, size_ + alignment);
    }
}

void hide_host_pages(uintptr_t base, size_t size) noexcept
{
    mprotect(pointer_to(base), size, PROT_NONE);
}

void close_to_cpu(uintptr_t base, size_t size) noexcept
{
    map_nothing(base, size, MAP_FIXED);
}

void reserve_again(uintptr_t base, size_t size) noexcept
{
    map_nothing(base, size, MAP_FIXED_NOREPLACE);
}

} // namespace rocm_dmabuf::rocm
