// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/base/held_memory.h"

#include "rocm/runtime/exit_guard.h"
#include "uct/base/status.h"

namespace rocm_dmabuf::uct {

held_memory::handle::handle(held_memory &owner,
                            const std::vector<rocm::allocation> &buffers)
    : owner_(owner)
{
    buffers_.reserve(buffers.size());
    const lock_guard lock(owner_.mutex_);
    for (const rocm::allocation &each : buffers) {
        ++owner_.handles_[each.id];
        ++owner_.held_;
        buffers_.push_back(each.id);
    }
}

held_memory::handle::~handle()
{
    const lock_guard lock(owner_.mutex_);
    for (const uint64_t buffer : buffers_) {
        const auto found = owner_.handles_.find(buffer);
        if (found == owner_.handles_.end()) {
            --owner_.freed_;
        } else if (--found->second == 0) {
            owner_.handles_.erase(found);
        }
        --owner_.held_;
    }
}

held_memory::held_memory(rocm::tracker &memory,
                         nic::registration_table &registrations)
    : registrations_(registrations)
{
    memory.subscribe(*this);
}

bool held_memory::has(uint64_t buffer)
{
    const lock_guard lock(mutex_);
    return handles_.count(buffer) != 0;
}

bool held_memory::take_from_handles(uint64_t buffer) noexcept
{
    if (!any()) {
        return false;
    }
    const lock_guard lock(mutex_);
    const auto found = handles_.find(buffer);
    if (found == handles_.end()) {
        return false;
    }
    freed_ += found->second;
    handles_.erase(found);
    return true;
}

// The warning comes at the free, since this process is never told when a peer
// later uses the old key on a NIC.
void held_memory::on_vanishing(const rocm::allocation &gone) noexcept
{
    const auto [revoked, stuck] = registrations_.revoke(gone.id);
    const bool was_held = take_from_handles(gone.id);
    if (rocm::is_exiting()) {
        return;
    }
    if (stuck != 0 && was_held) {
        end_process(
            "GPU memory was freed while registered",
            "a NIC will not let go of it, so its keys would give old bytes");
    }
    if (stuck != 0) {
        PLUGIN_LOG(UCS_LOG_LEVEL_WARN,
                   "a NIC will not let go of %zu bytes of freed GPU memory at "
                   "%p, so they stay in use until UCP drops their registration",
                   gone.size, rocm::pointer_to(gone.base));
    }
    if (revoked != 0 && was_held) {
        PLUGIN_LOG(warned_.exchange(true) ? UCS_LOG_LEVEL_DIAG
                                          : UCS_LOG_LEVEL_WARN,
                   "%zu bytes of GPU memory at %p were freed while registered, "
                   "so their handles and remote keys now fail; deregister "
                   "memory before it is freed or unmapped, and register what "
                   "takes its place",
                   gone.size, rocm::pointer_to(gone.base));
    }
}

} // namespace rocm_dmabuf::uct
