// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/patches/nic_handles.h"

#include "nic/key_table.h"
#include "nic/registrability.h"
#include "uct/abi/adapters.h"
#include "uct/domain.h"
#include "uct/patches/patches.h"
#include "uct/spans/host_buffer.h"
#include "uct/spans/span_handle.h"

#include <cstring>

namespace rocm_dmabuf::uct::patches {
namespace {

using entry = nic_pieces::entry;
using sharing = nic_pieces::sharing;
using spans::span_handle;

bool is_ours(uct_mem_h memh)
{
    return memh != nullptr && (static_cast<abi::nic_memh *>(memh)->flags &
                               span_handle::flag_ours) != 0;
}

bool is_ours(const abi::dereg_params &params)
{
    return (params.field_mask & abi::dereg_field_memh) != 0 &&
           is_ours(params.memh);
}

abi::reg_params for_pieces(const abi::reg_params &given, bool keep_dmabuf)
{
    abi::reg_params params = abi::copy_of(given);
    // A piece serves later ranges too; UCX gives a NIC every right anyway. And
    // it would ask for on-demand paging, which only host memory has.
    // https://github.com/openucx/ucx/blob/v1.22.0/src/uct/ib/base/ib_md.c#L624
    params.flags = (flags_of(params) | UCT_MD_MEM_ACCESS_ALL) &
                   ~uint64_t{UCT_MD_MEM_FLAG_NONBLOCK};
    params.field_mask |= abi::reg_field_flags;
    if ((params.field_mask & abi::reg_field_dmabuf_offset) == 0) {
        params.dmabuf_offset = 0;
    }
    if (!keep_dmabuf || (params.field_mask & abi::reg_field_dmabuf_fd) == 0 ||
        params.dmabuf_fd == UCT_DMABUF_FD_INVALID) {
        params.field_mask &= ~dmabuf_fields;
    }
    return params;
}

} // namespace

struct nic_handles::handle final : span_handle {
    handle(nic_pieces &source, nic::extent range, const abi::reg_params &params)
        : span_handle{{nic::invalid_key, nic::invalid_key,
                       flag_ours | flag_several},
                      {}},
          source(source), range(range), params(params)
    {
    }
    handle(const handle &) = delete;

    ~handle()
    {
        tables.clear();
        for (const auto &[index, each] : exclusive) {
            source.release(*each);
        }
        for (entry *each : shared) {
            source.release(*each, this);
        }
    }

    static handle &of(uct_mem_h memh)
    {
        return *static_cast<handle *>(static_cast<abi::nic_memh *>(memh));
    }

    size_t index_of(const spans::local_piece &piece) const
    {
        return &piece - pieces.rows().data();
    }

    nic_pieces &source;
    const nic::extent range;
    const abi::reg_params params;
    std::vector<entry *> shared;

    ranked_mutex mutex{lock_rank::nic_keys};
    /// For the keys that may be invalidated, which no other handle can share.
    std::map<size_t, entry *> exclusive;
    /// By the flags of the call, since the keys differ with them.
    std::map<unsigned, spans::host_buffer> tables;
};

nic_handles::nic_handles(const nic_domain &domain, const uct_md_attr_t &claims,
                         nic::registration_table &table, bool keeps_idle)
    : domain_(domain),
      can_invalidate_((claims.cap.flags & UCT_MD_FLAG_INVALIDATE) != 0),
      pieces_(domain, claims, table, keeps_idle)
{
}

ucs_status_t nic_handles::register_range(const rocm::coverage &range,
                                         nic::extent wanted,
                                         const abi::reg_params &params,
                                         uct_mem_h &memh)
{
    const std::vector<nic::piece> pieces =
        nic::pieces_for(domain_.router, domain_.nic, range, wanted);
    const abi::reg_params each =
        for_pieces(params, range.shape == rocm::coverage::one_buffer);
    auto made =
        std::make_unique<handle>(pieces_, wanted, for_pieces(params, false));
    made->shared.reserve(pieces.size());
    std::vector<spans::local_piece> rows;
    rows.reserve(pieces.size());
    for (const nic::piece &piece : pieces) {
        entry *found = nullptr;
        if (const ucs_status_t status =
                pieces_.acquire(piece, wanted, sharing::shared, each, found)) {
            return status;
        }
        made->shared.push_back(found);
        rows.push_back({found->piece, found});
    }
    made->pieces = nic::extent_list(std::move(rows));
    if (pieces.size() == 1) {
        pieces_.copy_keys(*made->shared.front(), *made);
    } else {
        split_operations();
    }
    memh = static_cast<abi::nic_memh *>(made.release());
    return UCS_OK;
}

ucs_status_t
nic_handles::deregister_in_child(const abi::dereg_params &params) const
{
    return is_ours(params) ? UCS_OK
                           : domain_.original.mem_dereg(domain_.md, &params);
}

ucs_status_t nic_handles::deregister(const abi::dereg_params &params)
{
    if (!is_ours(params)) {
        std::unique_lock lock(pieces_.mutex, std::defer_lock);
        if (can_invalidate_) {
            lock.lock();
        }
        return domain_.original.mem_dereg(domain_.md, &params);
    }
    handle &owned = handle::of(params.memh);
    // Any deregistration destroys a piece's keys. UCX's own flag for that adds
    // nothing, and is refused for a piece that was not packed for it.
    // https://github.com/openucx/ucx/blob/v1.22.0/src/uct/ib/mlx5/dv/ib_mlx5dv_md.c#L1065
    if (invalidates(params)) {
        for (const auto &[index, each] : owned.exclusive) {
            if (!pieces_.end(*each)) {
                return UCS_ERR_IO_ERROR;
            }
        }
    }
    delete &owned;
    complete_invalidation(params);
    return UCS_OK;
}

ucs_status_t nic_handles::pack_piece(handle &owned, size_t index,
                                     const abi::pack_params &params, void *key,
                                     nic::extent &covered)
{
    entry *chosen = owned.shared[index];
    if ((flags_of(params) & invalidating_flags) != 0) {
        auto own = owned.exclusive.find(index);
        if (own == owned.exclusive.end()) {
            nic_pieces::require_registered(*chosen);
            if (const ucs_status_t status =
                    pieces_.acquire(chosen->piece, owned.range,
                                    sharing::exclusive, owned.params, chosen)) {
                return status;
            }
            own = owned.exclusive.emplace(index, chosen).first;
        }
        chosen = own->second;
    }
    covered = chosen->piece;
    return pieces_.pack(*chosen, params, key);
}

ucs_status_t nic_handles::pack_table(handle &owned, size_t first, size_t count,
                                     const abi::pack_params &params, void *key)
{
    if (flags_of(params) > invalidating_flags) {
        throw error(error_kind::unsupported,
                    "a range of several pieces cannot be exported");
    }
    if (count > nic::max_pieces) {
        throw error(error_kind::unsupported, nic::too_many_pieces());
    }
    const spans::host_buffer &table =
        owned.tables
            .try_emplace(flags_of(params), domain_.md, domain_.original,
                         owned.shared.size() * sizeof(nic::key_row))
            .first->second;
    nic::key_row *rows = static_cast<nic::key_row *>(table.data()) + first;
    for (size_t i = 0; i < count; ++i) {
        nic::key_row row{};
        if (const ucs_status_t status =
                pack_piece(owned, first + i, params, &row.key, row)) {
            return status;
        }
        // A peer may be reading a row that is there already.
        if (rows[i].end == 0) {
            rows[i] = row;
        }
    }
    nic::table_key packed;
    packed.address = rocm::address_of(rows);
    packed.rkey = table.rkey();
    packed.rows = count;
    std::memcpy(key, &packed, sizeof(packed));
    note_table_key(key);
    return UCS_OK;
}

ucs_status_t nic_handles::pack(uct_mem_h memh, void *address, size_t length,
                               const abi::pack_params &params, void *key)
{
    const unsigned flags = flags_of(params);
    // An exported key has a size of its own.
    if (domain_.nic.splits() && flags <= invalidating_flags) {
        std::memset(key, 0, sizeof(nic::table_key));
    }
    const bool may_invalidate = (flags & invalidating_flags) != 0;
    if (!is_ours(memh)) {
        std::unique_lock lock(pieces_.mutex, std::defer_lock);
        if (may_invalidate) {
            lock.lock();
        }
        return domain_.original.mkey_pack(domain_.md, memh, address, length,
                                          &params, key);
    }
    handle &owned = handle::of(memh);
    size_t first = 0;
    size_t count = owned.shared.size();
    // uct_md_mkey_pack names no range.
    const uintptr_t start = rocm::address_of(address);
    if (count > 1 && length != 0 && owned.pieces.covers(start, length)) {
        first = owned.index_of(*owned.pieces.find(start));
        count =
            owned.index_of(*owned.pieces.find(start + length - 1)) + 1 - first;
    }
    std::unique_lock lock(owned.mutex, std::defer_lock);
    if (may_invalidate || count > 1) {
        lock.lock();
    }
    nic::extent covered{};
    return count == 1 ? pack_piece(owned, first, params, key, covered)
                      : pack_table(owned, first, count, params, key);
}

} // namespace rocm_dmabuf::uct::patches
