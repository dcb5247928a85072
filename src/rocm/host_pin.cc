// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/host_pin.h"

#include "util/mutex.h"

#include <set>

namespace rocm_dmabuf::rocm {
namespace {

struct lock_addresses {
    ranked_mutex mutex;
    std::set<uintptr_t> in_use GUARDED_BY(mutex);
};

lock_addresses &addresses()
{
    // Never destroyed: pins may go during exit.
    static auto *const instance = new lock_addresses;
    return *instance;
}

} // namespace

// ROCr unlocks by address alone, and cannot once two locks of different lengths
// share one. Any address in the first page locks the same pages, so each lock
// gets an odd one that neither the application nor our other locks use.
// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/amd_memory_region.cpp#L752
host_pin::host_pin(uintptr_t page)
{
    lock_addresses &all = addresses();
    const lock_guard lock(all.mutex);
    for (uintptr_t odd = page + 1; odd < page + page_size; odd += 2) {
        if (all.in_use.insert(odd).second) {
            start_ = odd;
            return;
        }
    }
}

host_pin::~host_pin()
{
    lock_.reset();
    lock_addresses &all = addresses();
    const lock_guard lock(all.mutex);
    all.in_use.erase(start_);
}

std::shared_ptr<const host_pin> host_pin::lock(const api &hsa, uintptr_t base,
                                               size_t size)
{
    std::shared_ptr<host_pin> made(new host_pin(page_floor(base)));
    const uintptr_t start = made->start_;
    void *for_gpu = nullptr;
    if (start == 0 || hsa.hsa_amd_memory_lock(
                          pointer_to(start), page_ceil(base + size) - start,
                          nullptr, 0, &for_gpu) != HSA_STATUS_SUCCESS) {
        return nullptr;
    }
    made->lock_ = host_lock(hsa, pointer_to(start));
    made->displacement_ = address_of(for_gpu) - start;
    return made;
}

std::shared_ptr<const host_pin> host_region::pin(const api &hsa)
{
    if (pinned_) {
        return pin_;
    }
    const lock_guard lock(mutex_);
    if (!pinned_) {
        pin_ = host_pin::lock(hsa, base_, size_);
        pinned_ = pin_ != nullptr;
    }
    return pin_;
}

} // namespace rocm_dmabuf::rocm
