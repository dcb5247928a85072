// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Addresses in a peer's GPU memory, for the application's own kernels.

#include "share/peer.h"
#include "uct/abi/declarations.h"

namespace rocm_dmabuf::uct {

/// Keeps the range of a key mapped, even after its owner has freed it.
struct exposed_range {
    std::shared_ptr<share::peer> owner;
    rocm::place start;
};

/// What a uct_rkey_t of rocm_ipc points to.
struct unpacked_key : share::remote_key {
    std::shared_ptr<const exposed_range> exposed; ///< from its first pointer on
};

inline unpacked_key &key_of(uct_rkey_t rkey)
{
    return *reinterpret_cast<unpacked_key *>(rkey);
}

ucs_status_t rkey_ptr(abi::component *component, uct_rkey_t rkey, void *handle,
                      uint64_t remote, void **local) noexcept;

/// The element stays good until it is released, with or without its key.
ucs_status_t pack_device_element(abi::md *md, uct_mem_h memh, uct_rkey_t rkey,
                                 ptrdiff_t *offset, void **handle) noexcept;
void release_device_element(abi::md *md, void *handle) noexcept;

} // namespace rocm_dmabuf::uct
