// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The private layout that a module of ucx_perftest fills in. It is the same
// from UCX 1.16 to 1.23.

#include <ucs/memory/memory_type.h>
#include <uct/api/uct.h>

namespace rocm_dmabuf::perftest {

/// ucx_perf_context_t, which changes with nearly every version.
struct context;

/// struct ucx_perf_allocator
struct allocator {
    ucs_memory_type_t mem_type;
    ucs_status_t (*init)(context *);
    ucs_status_t (*uct_alloc)(const context *, size_t length, unsigned flags,
                              uct_allocated_memory_t *);
    void (*uct_free)(const context *, uct_allocated_memory_t *);
    void (*memcpy)(void *to, ucs_memory_type_t, const void *from,
                   ucs_memory_type_t, size_t length);
    void *(*memset)(void *to, int value, size_t length);
};

} // namespace rocm_dmabuf::perftest
