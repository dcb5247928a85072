// SPDX-License-Identifier: BSD-3-Clause
// The C++ runtime would call aligned_alloc. Where UCX replaces malloc it misses
// that function, and then frees the block into the wrong heap.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucm/malloc/malloc_hook.c#L733
#include "config.h"

#include <cstdlib>
#include <new>

void *operator new(size_t size, std::align_val_t alignment)
{
    void *block = nullptr;
    if (posix_memalign(&block, static_cast<size_t>(alignment), size) != 0) {
        throw std::bad_alloc();
    }
    return block;
}

void operator delete(void *block, std::align_val_t) noexcept
{
    std::free(block);
}
