// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Checks of layouts that the patches forge or read. Each has one of the
// library's own functions work on a stand-in, and throws if the result is not
// the one that our declaration predicts.

#include "uct/abi/declarations.h"
#include "util/shared_library.h"

namespace rocm_dmabuf::uct::abi {

/// Of `nic_memh`. The library is UCX's IB module.
void check_nic_memh(const shared_library &ib);

/// Of `atomic_request`.
void check_atomic_request(const am_handler &handler);

/// Of the packed key in ucp_key.h.
void check_packed_key(const shared_library &libucp);

/// Of `datatype_iter_head`.
void check_datatype_iter(const shared_library &libucp);

/// ucp_rkey_pack_memh, whose later arguments vary.
using pack_function = ssize_t(uintptr_t context, uintptr_t domains,
                              uintptr_t handle, uintptr_t address,
                              uintptr_t length, const uint8_t *memory_info,
                              uintptr_t, uintptr_t, uintptr_t, uint8_t *,
                              uint8_t *, uint8_t *);

/// Which of its last three arguments is the buffer.
size_t observe_pack_buffer(pack_function *pack);

} // namespace rocm_dmabuf::uct::abi
