// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/registration_table.h"
#include "uct/patches/nic_request.h"
#include "util/mutex.h"

#include <map>

namespace rocm_dmabuf::uct::patches {

inline constexpr unsigned invalidating_flags =
    abi::pack_flag_invalidate_rma | abi::pack_flag_invalidate_amo;

/// One RDMA domain's registrations of GPU memory, which its handles share.
/// UCP's cache drops a range before it registers the larger one that replaces
/// it, so a registration that nobody uses is kept until its buffer is freed.
/// Thread-safe.
class nic_pieces {
public:
    enum class sharing { shared, exclusive };

    /// UCX's transports read the head for themselves, and nothing else.
    class entry final : public abi::nic_memh, nic::registration {
    public:
        const nic::piece piece;

    private:
        friend nic_pieces;

        entry(nic_pieces &owner, const nic::piece &piece, unsigned variant,
              uct_mem_h made);
        bool revoke() noexcept override;

        nic_pieces &owner_;
        const unsigned variant_;
        uct_mem_h made_; ///< null once it has ended
        nic::usage::share counted_;
        size_t users_ = 1;
        bool is_offered_ = true; ///< to further users
        std::set<abi::nic_memh *> copies_;
        /// By the flags of the call, so that a rendezvous needs no lock for its
        /// key.
        std::array<std::atomic<uint64_t>, invalidating_flags + 1> packed_{};
    };

    nic_pieces(const nic_domain &domain, const uct_md_attr_t &claims,
               nic::registration_table &table, bool keeps_idle);
    nic_pieces(const nic_pieces &) = delete;
    ~nic_pieces();

    /// Finds or makes a registration of the piece, or failing that one of the
    /// pages that `needed` touches. A dma-buf in `params` is for `needed`.
    ucs_status_t acquire(const nic::piece &wanted, nic::extent needed,
                         sharing how, const abi::reg_params &params,
                         entry *&found);
    void release(entry &held, abi::nic_memh *copy = nullptr);
    /// Gives `copy` the entry's keys, until a free spoils them or the release.
    void copy_keys(entry &held, abi::nic_memh &copy);
    /// Makes the NIC let go now. Returns whether it did.
    bool end(entry &held);

    /// Both throw if its buffer has been freed.
    static void require_registered(const entry &held);
    ucs_status_t pack(entry &held, const abi::pack_params &params, void *key);

    /// A free calls the domain from any thread. It must not meet a call that
    /// uses the same handle, or the domain's list of invalidated keys.
    ranked_mutex mutex{lock_rank::nic_handles};

private:
    using place = std::pair<uint64_t, uint64_t>; ///< buffer and start

    entry *reuse(const nic::piece &wanted, unsigned variant, sharing how);
    ucs_status_t make(const nic::piece &wanted, unsigned variant,
                      uintptr_t dmabuf_address, abi::reg_params params,
                      entry *&made);
    void end_idle();
    bool deregister(uct_mem_h made) const noexcept;
    bool let_go(entry &ended) noexcept REQUIRES(mutex);
    void erase_if_done(entry &unused) noexcept REQUIRES(mutex);

    const nic_domain domain_;
    const bool has_short_keys_;
    const bool keeps_idle_;
    nic::registration_table &table_;
    std::multimap<place, std::unique_ptr<entry>> entries_ GUARDED_BY(mutex);
    std::atomic<size_t> idle_{0};
};

} // namespace rocm_dmabuf::uct::patches
