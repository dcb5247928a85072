// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/patches/nic_handles.h"

#include "uct/domain.h"
#include "util/error.h"

#include <array>
#include <cstring>

namespace rocm_dmabuf::uct::patches {
namespace {

constexpr uint32_t invalid_key = UINT32_MAX;
// UCX uses the lowest eight.
constexpr uint32_t flag_of_ours = 1U << 31;
constexpr unsigned invalidating =
    abi::pack_flag_invalidate_rma | abi::pack_flag_invalidate_amo;

abi::nic_memh &head_of(uct_mem_h memh)
{
    return *static_cast<abi::nic_memh *>(memh);
}

bool is_ours(uct_mem_h memh)
{
    return memh != nullptr && (head_of(memh).flags & flag_of_ours) != 0;
}

bool is_ours(const abi::dereg_params &params)
{
    return (params.field_mask & abi::dereg_field_memh) != 0 &&
           is_ours(params.memh);
}

} // namespace

/// UCX's transports read the head for themselves, and nothing else.
struct nic_handles::handle final : abi::nic_memh, nic::registration {
    handle(nic_handles &owner, uct_mem_h made, uint64_t buffer)
        : abi::nic_memh(head_of(made)), owner(owner), made(made), buffer(buffer)
    {
        flags |= flag_of_ours;
    }

    static handle &of(uct_mem_h memh)
    {
        return static_cast<handle &>(head_of(memh));
    }

    // The NIC fails whatever is posted with these keys.
    bool revoke() noexcept override
    {
        const lock_guard lock(owner.mutex_);
        __atomic_store_n(&lkey, invalid_key, __ATOMIC_RELAXED);
        __atomic_store_n(&rkey, invalid_key, __ATOMIC_RELAXED);
        for (std::atomic<uint64_t> &key : packed) {
            key = 0;
        }
        return owner.end(std::exchange(made, nullptr)) == UCS_OK;
    }

    nic_handles &owner;
    uct_mem_h made; ///< null once revoked
    const uint64_t buffer;
    /// By the flags of the call, so that a rendezvous needs no lock for its
    /// key.
    std::array<std::atomic<uint64_t>, invalidating + 1> packed{};
};

nic_handles::nic_handles(abi::md *domain, const uct_md_attr_t &claims,
                         rocm::tracker &memory, nic::registration_table &table)
    : domain_(domain), original_(*domain->ops),
      has_short_keys_(claims.rkey_packed_size == sizeof(uint64_t)),
      can_invalidate_((claims.cap.flags & UCT_MD_FLAG_INVALIDATE) != 0),
      memory_(memory), table_(table)
{
}

// A handle that its owner has leaked must not reach a closed domain.
nic_handles::~nic_handles()
{
    table_.forget_if([this](nic::registration &each) {
        return &static_cast<handle &>(each).owner == this;
    });
}

ucs_status_t nic_handles::end(uct_mem_h made) noexcept
{
    const abi::dereg_params params{abi::dereg_field_memh, 0, made, nullptr};
    return original_.mem_dereg(domain_, &params);
}

uct_mem_h nic_handles::adopt(uct_mem_h made, const rocm::allocation &buffer)
{
    std::unique_ptr<handle> owned;
    try {
        owned = std::make_unique<handle>(*this, made, buffer.id);
        table_.add(buffer.id, *owned);
    } catch (const std::bad_alloc &) {
        end(made);
        throw;
    }
    // Another thread's free may have looked in the table a moment too early.
    const auto there = memory_.find_known(buffer.base);
    if (!there || there->id != buffer.id) {
        table_.revoke(buffer.id);
        throw error(error_kind::invalid_address,
                    "GPU memory was freed while it was being registered");
    }
    return static_cast<abi::nic_memh *>(owned.release());
}

ucs_status_t nic_handles::deregister_in_child(const abi::dereg_params &params)
{
    return is_ours(params) ? UCS_OK : original_.mem_dereg(domain_, &params);
}

ucs_status_t nic_handles::deregister(const abi::dereg_params &params)
{
    if (!is_ours(params)) {
        std::unique_lock lock(mutex_, std::defer_lock);
        if (can_invalidate_) {
            lock.lock();
        }
        return original_.mem_dereg(domain_, &params);
    }
    // The caller's completion runs once our locks are released.
    handle &owned = handle::of(params.memh);
    uct_completion_t ended{[](uct_completion_t *) {}, 1, UCS_OK};
    abi::dereg_params inner = params;
    inner.comp = &ended;
    ucs_status_t status = UCS_OK;
    table_.remove(owned.buffer, owned, [&] {
        const lock_guard lock(mutex_);
        if (owned.made != nullptr) {
            inner.memh = owned.made;
            status = original_.mem_dereg(domain_, &inner);
        }
    });
    if (status != UCS_OK) {
        // The handle is still good, and the buffer's free will try again.
        table_.add(owned.buffer, owned);
        return status;
    }
    delete &owned;
    complete_invalidation(params);
    return UCS_OK;
}

ucs_status_t nic_handles::pack(uct_mem_h memh, void *address, size_t length,
                               const abi::pack_params *params, void *key)
{
    const unsigned flags =
        (params->field_mask & abi::pack_field_flags) != 0 ? params->flags : 0;
    std::unique_lock lock(mutex_, std::defer_lock);
    if (!is_ours(memh)) {
        if ((flags & invalidating) != 0) {
            lock.lock();
        }
        return original_.mkey_pack(domain_, memh, address, length, params, key);
    }
    handle &owned = handle::of(memh);
    const bool is_kept = has_short_keys_ && flags < owned.packed.size();
    uint64_t bytes = is_kept ? owned.packed[flags].load() : 0;
    if (bytes != 0) {
        std::memcpy(key, &bytes, sizeof(bytes));
        return UCS_OK;
    }
    lock.lock();
    if (owned.made == nullptr) {
        throw error(error_kind::invalid_address,
                    "its GPU memory has been freed; register what has taken "
                    "its place");
    }
    const ucs_status_t status =
        original_.mkey_pack(domain_, owned.made, address, length, params, key);
    if (status == UCS_OK && is_kept) {
        std::memcpy(&bytes, key, sizeof(bytes));
        owned.packed[flags] = bytes;
    }
    return status;
}

} // namespace rocm_dmabuf::uct::patches
