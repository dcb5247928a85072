// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/host_pin.h"

#include "util/error.h"

namespace rocm_dmabuf::rocm {

std::shared_ptr<const host_pin> host_pin::lock(const runtime &rocm,
                                               uintptr_t base, size_t size)
{
    const uintptr_t pages = page_floor(base);
    try {
        return std::shared_ptr<const host_pin>(
            new host_pin(rocm, pages, page_ceil(base + size) - pages));
    } catch (const error &) {
        return nullptr;
    }
}

std::shared_ptr<const host_pin> host_region::pin(const runtime &rocm)
{
    if (pinned_) {
        return pin_;
    }
    const lock_guard lock(mutex_);
    if (!pinned_) {
        pin_ = host_pin::lock(rocm, base_, size_);
        pinned_ = pin_ != nullptr;
    }
    return pin_;
}

} // namespace rocm_dmabuf::rocm
