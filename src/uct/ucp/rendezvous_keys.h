// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// UCP estimates a peer's protocols by its own transports. With none for ROCm,
// it finds no protocol for a key that names such memory but opens no lane to
// it, and a receiver then waits for ever. So no rendezvous has such a key.
// https://github.com/openucx/ucx/issues/10273

#include "uct/abi/rendezvous.h"

namespace rocm_dmabuf::uct::ucp {

/// Throws if libucp lacks something that the next one needs.
void prepare_rendezvous_keys();

/// For a key that has been packed, and its tables hidden. Returns its new size.
/// Thread-safe.
size_t mend_rendezvous_key(const abi::key_request &key, size_t size);

/// For when wire-up has seen another worker with rocm_copy.
void note_rocm_peer();

} // namespace rocm_dmabuf::uct::ucp
