// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/memory.h"

namespace rocm_dmabuf::test {

/// Memory of one rank, with whatever another rank needs it to keep.
struct loan {
    std::unique_ptr<memory> lent;
    std::unique_ptr<memory> own;
};

/// Two ranks call the same one. Each lends memory of `gpu`, and maps the
/// other's for its first GPU.
loan swap_vmm_handles(rank &self, int peer, size_t size, int gpu);
loan swap_ipc_handles(rank &self, int peer, size_t size, int gpu);
loan swap_dmabufs(rank &self, int peer, size_t size, int gpu);

} // namespace rocm_dmabuf::test
