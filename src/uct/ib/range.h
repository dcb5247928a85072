// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "uct/ib/piece.h"
#include "uct/ib/spans/local_table.h"

#include <map>
#include <tuple>

namespace rocm_dmabuf::uct::ib {

/// What UCP gets as one RDMA domain's handle for a range of GPU memory. It owns
/// the registrations of its pieces. Thread-safe.
class nic_range final : public spans::span_handle {
public:
    /// Registers nothing yet.
    nic_range(nic_domain &domain, const std::vector<nic::piece> &layout,
              const abi::reg_params &params);
    nic_range(const nic_range &) = delete;

    static nic_range &of(uct_mem_h memh)
    {
        return *static_cast<nic_range *>(static_cast<abi::nic_memh *>(memh));
    }

    /// Registers the pieces, but for those inside `postponed`. A dma-buf in
    /// `given` is for `address`.
    ucs_status_t enter(const abi::reg_params &given, uintptr_t address,
                       nic::extent postponed);
    /// Returns false if the NIC refuses to let go of some piece.
    bool end();

    /// Of the pieces under `range`, or of all if they do not cover it.
    ucs_status_t pack(nic::extent range, const abi::pack_params &params,
                      void *key);

    /// Drops the ranges of a domain that is closing from the list of those with
    /// postponed pieces.
    static void forget_all(const nic_domain &domain);

private:
    friend ucs_status_t register_postponed(const nic::router &, nic::extent);

    std::pair<size_t, size_t> indices_under(nic::extent range) const;
    ucs_status_t enter_postponed(nic::extent range);
    ucs_status_t pack_table(size_t first, size_t past,
                            const abi::pack_params &params, void *key);

    nic_domain &domain_;
    const abi::reg_params params_; ///< with no dma-buf
    std::vector<std::unique_ptr<nic_piece>> parts_;

    ranked_mutex mutex_{lock_rank::nic_keys};
    /// By the flags of the call, since the keys differ with them, and by the
    /// ends of the window.
    std::map<std::tuple<unsigned, size_t, size_t>, spans::local_table>
        tables_ GUARDED_BY(mutex_);
};

/// Registers what those NICs have postponed of a range that the application
/// maps, so that nothing can fail after ucp_mem_map. May throw.
ucs_status_t register_postponed(const nic::router &nics, nic::extent range);

} // namespace rocm_dmabuf::uct::ib
