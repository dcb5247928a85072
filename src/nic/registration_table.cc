// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/registration_table.h"

namespace rocm_dmabuf::nic {

void registration_table::add(uint64_t buffer, registration &added)
{
    const lock_guard lock(mutex_);
    ever_used_ = true;
    by_buffer_.emplace(buffer, &added);
}

void registration_table::remove(uint64_t buffer, registration &removed,
                                const std::function<bool()> &end)
{
    const lock_guard lock(mutex_);
    if (end()) {
        by_buffer_.erase({buffer, &removed});
    }
}

void registration_table::forget_if(
    const std::function<bool(registration &)> &matches)
{
    const lock_guard lock(mutex_);
    for (auto next = by_buffer_.begin(); next != by_buffer_.end();) {
        next =
            matches(*next->second) ? by_buffer_.erase(next) : std::next(next);
    }
}

registration_table::outcome registration_table::revoke(uint64_t buffer) noexcept
{
    outcome result;
    if (!ever_used_) {
        return result;
    }
    const lock_guard lock(mutex_);
    for (auto next = by_buffer_.lower_bound({buffer, nullptr});
         next != by_buffer_.end() && next->first == buffer;
         next = by_buffer_.erase(next)) {
        ++(next->second->revoke() ? result.revoked : result.stuck);
    }
    return result;
}

} // namespace rocm_dmabuf::nic
