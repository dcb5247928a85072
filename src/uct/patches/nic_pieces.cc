// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/patches/nic_pieces.h"

#include "nic/key_table.h"
#include "uct/domain.h"
#include "uct/spans/span_handle.h"
#include "uct/status.h"

#include <cstring>

namespace rocm_dmabuf::uct::patches {
namespace {

void spoil(abi::nic_memh &head)
{
    __atomic_store_n(&head.lkey, nic::invalid_key, __ATOMIC_RELAXED);
    __atomic_store_n(&head.rkey, nic::invalid_key, __ATOMIC_RELAXED);
}

/// Registrations of one piece are alike if this is equal.
unsigned variant_of(nic_pieces::sharing how, const abi::reg_params &params)
{
    return (how == nic_pieces::sharing::exclusive ? 1U : 0U) |
           ((params.flags & UCT_MD_MEM_SYMMETRIC_RKEY) != 0 ? 2U : 0U);
}

} // namespace

nic_pieces::entry::entry(nic_pieces &owner, const nic::piece &piece,
                         unsigned variant, uct_mem_h made)
    : abi::nic_memh(*static_cast<abi::nic_memh *>(made)), piece(piece),
      owner_(owner), variant_(variant), made_(made)
{
    flags |= spans::span_handle::flag_ours;
}

bool nic_pieces::entry::revoke() noexcept
{
    nic_pieces &owner = owner_;
    const lock_guard lock(owner.mutex);
    const bool has_ended = owner.let_go(*this);
    made_ = nullptr;
    owner.erase_if_done(*this);
    return has_ended;
}

nic_pieces::nic_pieces(const nic_domain &domain, const uct_md_attr_t &claims,
                       nic::registration_table &table, bool keeps_idle)
    : domain_(domain),
      has_short_keys_(claims.rkey_packed_size == sizeof(uint64_t)),
      keeps_idle_(keeps_idle), table_(table)
{
}

nic_pieces::~nic_pieces()
{
    guarded("cannot deregister", [&] {
        end_idle();
        return UCS_OK;
    });
    // What its owner has leaked must not reach a closed domain.
    table_.forget_if([this](nic::registration &each) {
        return &static_cast<entry &>(each).owner_ == this;
    });
}

bool nic_pieces::deregister(uct_mem_h made) const noexcept
{
    const abi::dereg_params params{abi::dereg_field_memh, 0, made, nullptr};
    return domain_.original.mem_dereg(domain_.md, &params) == UCS_OK;
}

// The NIC fails whatever is posted with the spoilt keys.
bool nic_pieces::let_go(entry &ended) noexcept
{
    ended.is_offered_ = false;
    spoil(ended);
    for (abi::nic_memh *copy : ended.copies_) {
        spoil(*copy);
    }
    for (std::atomic<uint64_t> &key : ended.packed_) {
        key = 0;
    }
    if (ended.made_ != nullptr && deregister(ended.made_)) {
        ended.made_ = nullptr;
        ended.counted_.reset();
    }
    return ended.made_ == nullptr;
}

void nic_pieces::erase_if_done(entry &unused) noexcept
{
    if (unused.users_ != 0 || unused.made_ != nullptr) {
        return;
    }
    --idle_;
    auto next =
        entries_.lower_bound({unused.piece.buffer.id, unused.piece.start});
    while (next->second.get() != &unused) {
        ++next;
    }
    entries_.erase(next);
}

bool nic_pieces::end(entry &held)
{
    bool has_ended = false;
    table_.remove(held.piece.buffer.id, held, [&] {
        const lock_guard lock(mutex);
        has_ended = let_go(held);
        return has_ended;
    });
    return has_ended;
}

void nic_pieces::release(entry &held, abi::nic_memh *copy)
{
    {
        const lock_guard lock(mutex);
        held.copies_.erase(copy);
        if (held.users_ > 1 ||
            (keeps_idle_ && held.is_offered_ && held.piece.is_regular)) {
            idle_ += --held.users_ == 0 ? 1 : 0;
            return;
        }
        held.is_offered_ = false;
    }
    // If the NIC refuses, the buffer's free will try again.
    end(held);
    const lock_guard lock(mutex);
    held.users_ = 0;
    ++idle_;
    erase_if_done(held);
}

void nic_pieces::end_idle()
{
    std::vector<entry *> taken;
    {
        const lock_guard lock(mutex);
        taken.reserve(idle_);
        for (const auto &[where, each] : entries_) {
            if (each->users_ == 0) {
                each->users_ = 1;
                each->is_offered_ = false;
                taken.push_back(each.get());
            }
        }
        idle_ = 0;
    }
    for (entry *each : taken) {
        release(*each);
    }
}

nic_pieces::entry *nic_pieces::reuse(const nic::piece &wanted, unsigned variant,
                                     sharing how)
{
    const lock_guard lock(mutex);
    const auto [first, last] =
        entries_.equal_range({wanted.buffer.id, wanted.start});
    for (auto next = first; next != last; ++next) {
        entry &each = *next->second;
        if (each.is_offered_ && each.variant_ == variant &&
            each.piece.end == wanted.end &&
            (how == sharing::shared || each.users_ == 0)) {
            idle_ -= each.users_++ == 0 ? 1 : 0;
            return &each;
        }
    }
    return nullptr;
}

ucs_status_t nic_pieces::make(const nic::piece &wanted, unsigned variant,
                              uintptr_t dmabuf_address, abi::reg_params params,
                              entry *&made)
{
    // A caller's dma-buf need not reach as far as the piece.
    if (params.dmabuf_offset + wanted.start < dmabuf_address) {
        params.field_mask &= ~dmabuf_fields;
    }
    params.dmabuf_offset += wanted.start - dmabuf_address;
    uct_mem_h memh = nullptr;
    nic::usage::share counted;
    if (const ucs_status_t status =
            register_piece(domain_, wanted, params, memh, counted)) {
        return status;
    }
    const rocm::allocation &buffer = wanted.buffer;
    made = nullptr;
    try {
        std::unique_ptr<entry> owned(new entry(*this, wanted, variant, memh));
        owned->counted_ = std::move(counted);
        {
            const lock_guard lock(mutex);
            made =
                entries_
                    .emplace(place{buffer.id, wanted.start}, std::move(owned))
                    ->second.get();
        }
        table_.add(buffer.id, *made);
        // Another thread's free may have looked in the table a moment too
        // early.
        const auto there = domain_.router.memory.find_known(buffer.base);
        if (!there || there->id != buffer.id) {
            throw error(error_kind::invalid_address,
                        "GPU memory was freed while it was being registered");
        }
    } catch (const std::exception &) {
        if (made == nullptr) {
            deregister(memh);
        } else {
            end(*made);
            release(*std::exchange(made, nullptr));
        }
        throw;
    }
    return UCS_OK;
}

ucs_status_t nic_pieces::acquire(const nic::piece &wanted, nic::extent needed,
                                 sharing how, const abi::reg_params &params,
                                 entry *&found)
{
    const unsigned variant = variant_of(how, params);
    found = reuse(wanted, variant, how);
    if (found != nullptr) {
        return UCS_OK;
    }
    // What we register beyond the request, or keep, must not make one fail.
    const nic::piece least = nic::narrowed(wanted, needed);
    if (least.size() != wanted.size() || idle_ != 0) {
        abi::reg_params quiet = params;
        quiet.flags |= UCT_MD_MEM_FLAG_HIDE_ERRORS;
        if (guarded(
                domain_.nic.name.c_str(),
                [&] {
                    return make(wanted, variant, needed.start, quiet, found);
                },
                UCS_LOG_LEVEL_DIAG) == UCS_OK) {
            return UCS_OK;
        }
        end_idle();
    }
    return make(least, variant, needed.start, params, found);
}

void nic_pieces::copy_keys(entry &held, abi::nic_memh &copy)
{
    const lock_guard lock(mutex);
    held.copies_.insert(&copy);
    copy = held;
}

void nic_pieces::require_registered(const entry &held)
{
    if (__atomic_load_n(&held.lkey, __ATOMIC_RELAXED) == nic::invalid_key) {
        throw error(error_kind::invalid_address,
                    "its GPU memory has been freed; register what has taken "
                    "its place");
    }
}

ucs_status_t nic_pieces::pack(entry &held, const abi::pack_params &params,
                              void *key)
{
    const unsigned flags = flags_of(params);
    const bool is_kept = has_short_keys_ && flags < held.packed_.size();
    uint64_t bytes = is_kept ? held.packed_[flags].load() : 0;
    if (bytes != 0) {
        std::memcpy(key, &bytes, sizeof(bytes));
        return UCS_OK;
    }
    const lock_guard lock(mutex);
    require_registered(held);
    const ucs_status_t status = domain_.original.mkey_pack(
        domain_.md, held.made_, rocm::pointer_to(held.piece.start),
        held.piece.size(), &params, key);
    if (status == UCS_OK && is_kept) {
        std::memcpy(&bytes, key, sizeof(bytes));
        held.packed_[flags] = bytes;
    }
    return status;
}

} // namespace rocm_dmabuf::uct::patches
