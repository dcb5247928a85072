// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/ib/range.h"

#include "nic/registrability.h"
#include "uct/abi/adapters.h"
#include "uct/base/domain.h"
#include "uct/base/gpu_state.h"
#include "uct/base/status.h"

#include <cstring>
#include <set>

namespace rocm_dmabuf::uct::ib {
namespace {

/// Also held while a postponed piece is registered.
ranked_recursive_mutex postponing{lock_rank::postponed};

// Never destroyed, since a range may be deregistered during exit.
std::set<nic_range *> &unfinished() REQUIRES(postponing)
{
    static auto *const all = new std::set<nic_range *>;
    return *all;
}

abi::reg_params without_dmabuf(const abi::reg_params &given)
{
    abi::reg_params params = abi::copy_of(given);
    // UCX would ask for on-demand paging, which only host memory has.
    params.flags = flags_of(params) & ~uint64_t{UCT_MD_MEM_FLAG_NONBLOCK};
    params.field_mask =
        (params.field_mask | abi::reg_field_flags) & ~dmabuf_fields;
    return params;
}

} // namespace

nic_range::nic_range(nic_domain &domain, const std::vector<nic::piece> &layout,
                     const abi::reg_params &params)
    : span_handle{{nic::invalid_key, nic::invalid_key,
                   flag_ours | flag_several},
                  {}},
      domain_(domain), params_(without_dmabuf(params))
{
    std::vector<spans::local_piece> rows;
    rows.reserve(layout.size());
    parts_.reserve(layout.size());
    for (const nic::piece &each : layout) {
        parts_.push_back(std::make_unique<nic_piece>(
            domain, each, layout.size() == 1 ? this : nullptr));
        rows.push_back({each, &parts_.back()->head});
    }
    pieces = nic::extent_list(std::move(rows));
}

ucs_status_t nic_range::enter(const abi::reg_params &given, uintptr_t address,
                              nic::extent postponed)
{
    const bool has_dmabuf =
        (given.field_mask & abi::reg_field_dmabuf_fd) != 0 &&
        given.dmabuf_fd != UCT_DMABUF_FD_INVALID && !parts_.empty() &&
        parts_.front()->range.buffer.id == parts_.back()->range.buffer.id;
    bool is_finished = true;
    for (const std::unique_ptr<nic_piece> &part : parts_) {
        // Without UCP's cache, ucp_mem_map has been to our own domain already.
        if (postponed.contains(part->range) &&
            !gpu_state::get().held.has(part->range.buffer.id)) {
            is_finished = false;
            continue;
        }
        abi::reg_params params = params_;
        if (has_dmabuf) {
            params.field_mask |= dmabuf_fields;
            params.dmabuf_offset =
                ((given.field_mask & abi::reg_field_dmabuf_offset) != 0
                     ? given.dmabuf_offset
                     : 0) +
                (part->range.start - address);
        }
        if (const ucs_status_t status = part->enter(params)) {
            return status;
        }
    }
    if (!is_finished) {
        catch_up = [](span_handle &self, nic::extent range) noexcept {
            return guarded("cannot use a registered range", [&] {
                return static_cast<nic_range &>(self).enter_postponed(range);
            });
        };
        const lock_guard lock(postponing);
        unfinished().insert(this);
    }
    return UCS_OK;
}

std::pair<size_t, size_t> nic_range::indices_under(nic::extent range) const
{
    if (range.size() == 0 || !pieces.covers(range.start, range.size())) {
        return {0, parts_.size()};
    }
    const spans::local_piece *rows = pieces.rows().data();
    return {pieces.find(range.start) - rows,
            pieces.find(range.end - 1) - rows + 1};
}

ucs_status_t nic_range::enter_postponed(nic::extent range)
{
    ucs_status_t status = UCS_OK;
    for (auto [next, past] = indices_under(range);
         next != past && status == UCS_OK; ++next) {
        if (!spans::has_key(parts_[next]->head)) {
            const lock_guard lock(postponing);
            status = parts_[next]->enter(params_);
        }
    }
    return status;
}

ucs_status_t register_postponed(const nic::router &nics, nic::extent range)
{
    const lock_guard lock(postponing);
    for (nic_range *each : unfinished()) {
        if (&each->domain_.router == &nics &&
            each->pieces.covers(range.start, range.size())) {
            if (const ucs_status_t status = each->enter_postponed(range)) {
                return status;
            }
        }
    }
    return UCS_OK;
}

void nic_range::forget_all(const nic_domain &domain)
{
    const lock_guard lock(postponing);
    std::set<nic_range *> &all = unfinished();
    for (auto next = all.begin(); next != all.end();) {
        next = &(*next)->domain_ == &domain ? all.erase(next) : std::next(next);
    }
}

bool nic_range::end()
{
    if (catch_up != nullptr) {
        const lock_guard lock(postponing);
        unfinished().erase(this);
    }
    {
        const lock_guard lock(mutex_);
        tables_.clear();
    }
    bool is_gone = true;
    for (const std::unique_ptr<nic_piece> &part : parts_) {
        is_gone = part->end() && is_gone;
    }
    return is_gone;
}

ucs_status_t nic_range::pack(nic::extent range, const abi::pack_params &params,
                             void *key)
{
    if (parts_.size() == 1) {
        return parts_.front()->pack(params, key);
    }
    if (const ucs_status_t status =
            catch_up != nullptr ? enter_postponed(range) : UCS_OK) {
        return status;
    }
    const auto [first, past] = indices_under(range);
    return past - first == 1 ? parts_[first]->pack(params, key)
                             : pack_table(first, past, params, key);
}

ucs_status_t nic_range::pack_table(size_t first, size_t past,
                                   const abi::pack_params &params, void *key)
{
    if (flags_of(params) > invalidating_flags) {
        throw error(error_kind::unsupported,
                    "a range of several pieces cannot be exported");
    }
    if (past - first > nic::max_pieces) {
        throw error(error_kind::unsupported, nic::too_many_pieces());
    }
    const nic::extent window = nic::window_for({first, past}, parts_.size());
    const lock_guard lock(mutex_);
    spans::local_table &table =
        tables_
            .try_emplace({flags_of(params), window.start, window.end},
                         domain_.verbs.value(), &pieces.rows()[window.start],
                         window.size())
            .first->second;
    for (size_t i = first; i < past; ++i) {
        uint64_t piece_key = 0;
        if (const ucs_status_t status = parts_[i]->pack(params, &piece_key)) {
            return status;
        }
        table.set_key(i - window.start, piece_key);
    }
    const nic::table_key packed = table.key();
    std::memcpy(key, &packed, sizeof(packed));
    return UCS_OK;
}

} // namespace rocm_dmabuf::uct::ib
