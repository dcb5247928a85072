// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/registration_table.h"
#include "rocm/tracker.h"
#include "uct/abi/declarations.h"
#include "util/mutex.h"

namespace rocm_dmabuf::uct::patches {

/// The memory handles of one of UCX's RDMA domains. For GPU memory, UCP gets a
/// handle of ours that holds UCX's own, so that a free can end that one while
/// UCP keeps ours. Other handles pass through. Thread-safe.
class nic_handles {
public:
    nic_handles(abi::md *domain, const uct_md_attr_t &claims,
                rocm::tracker &memory, nic::registration_table &table);
    nic_handles(const nic_handles &) = delete;
    ~nic_handles();

    /// Takes over a handle that the domain has made, even if this throws.
    uct_mem_h adopt(uct_mem_h made, const rocm::allocation &buffer);

    ucs_status_t deregister(const abi::dereg_params &params);
    /// Takes no lock, and leaves the parent's GPU registrations as they are.
    ucs_status_t deregister_in_child(const abi::dereg_params &params);
    ucs_status_t pack(uct_mem_h memh, void *address, size_t length,
                      const abi::pack_params *params, void *key);

private:
    struct handle;

    ucs_status_t end(uct_mem_h made) noexcept;

    abi::md *const domain_;
    const abi::md_ops &original_;
    const bool has_short_keys_;
    const bool can_invalidate_;
    rocm::tracker &memory_;
    nic::registration_table &table_;
    /// A free calls the domain from any thread. It must not meet a call that
    /// uses the same handle, or the domain's list of invalidated keys.
    ranked_mutex mutex_{lock_rank::nic_handles};
};

} // namespace rocm_dmabuf::uct::patches
