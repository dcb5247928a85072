// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/kept_dmabufs.h"

#include "util/error.h"

#include <fcntl.h>
#include <sys/resource.h>

namespace rocm_dmabuf::rocm {

kept_dmabufs::kept_ptr kept_dmabufs::keep(int fd, uint64_t handle) const
{
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    const rlim_t count = census_.use_count() - 1;
    unique_fd copy(count < files.rlim_cur / 8 ? fcntl(fd, F_DUPFD_CLOEXEC, 0)
                                              : -1);
    return copy.valid()
               ? std::make_shared<kept>(kept{std::move(copy), handle, census_})
               : nullptr;
}

void kept_dmabufs::interop_mapped(uintptr_t base, int fd)
{
    const lock_guard lock(mutex_);
    by_base_.erase(base);
    if (kept_ptr added = keep(fd, 0)) {
        by_base_[base] = std::move(added);
    }
}

void kept_dmabufs::imported(handle_type handle, int fd)
{
    const lock_guard lock(mutex_);
    // An earlier handle of that value may have been released unseen.
    by_handle_.erase(handle.handle);
    if (kept_ptr added = keep(fd, handle.handle)) {
        by_handle_.emplace(handle.handle, std::move(added));
    }
}

void kept_dmabufs::retained(handle_type handle, uintptr_t address)
{
    const lock_guard lock(mutex_);
    const auto after = by_base_.upper_bound(address);
    if (after != by_base_.begin() &&
        std::prev(after)->second->handle == handle.handle) {
        by_handle_.emplace(handle.handle, std::prev(after)->second);
    }
}

void kept_dmabufs::released(handle_type handle)
{
    const lock_guard lock(mutex_);
    const auto found = by_handle_.find(handle.handle);
    if (found != by_handle_.end()) {
        by_handle_.erase(found);
    }
}

void kept_dmabufs::mapped(uintptr_t base, handle_type handle)
{
    const lock_guard lock(mutex_);
    by_base_.erase(base);
    const auto found = by_handle_.find(handle.handle);
    if (found != by_handle_.end()) {
        by_base_[base] = found->second;
    }
}

void kept_dmabufs::unmapped(uintptr_t base, size_t size)
{
    const lock_guard lock(mutex_);
    by_base_.erase(by_base_.lower_bound(base),
                   by_base_.lower_bound(base + size));
}

unique_fd kept_dmabufs::duplicate(uintptr_t base) const
{
    const lock_guard lock(mutex_);
    const auto found = by_base_.find(base);
    if (found == by_base_.end()) {
        return {};
    }
    unique_fd copy(fcntl(found->second->fd.get(), F_DUPFD_CLOEXEC, 0));
    if (!copy.valid()) {
        throw errno_error("cannot duplicate a dma-buf's descriptor");
    }
    return copy;
}

} // namespace rocm_dmabuf::rocm
