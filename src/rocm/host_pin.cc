#include "config.h"

#include "rocm/host_pin.h"

#include <atomic>

namespace rocm_dmabuf::rocm {

std::shared_ptr<const host_pin> host_pin::lock(const api &hsa, uintptr_t base,
                                               size_t size)
{
    // ROCr unlocks by address alone, and cannot once two locks of different
    // lengths share one. Any address in the first page locks the same pages,
    // so each lock gets an odd one that neither the application nor our
    // neighbouring locks use.
    static std::atomic<unsigned> locks{0};
    const uintptr_t start = page_floor(base) + (2 * locks++ + 1) % page_size;
    const size_t length = page_ceil(base + size) - start;

    void *for_gpu = nullptr;
    if (hsa.hsa_amd_memory_lock(pointer_to(start), length, nullptr, 0,
                                &for_gpu) != HSA_STATUS_SUCCESS) {
        return nullptr;
    }
    host_lock owned(hsa, pointer_to(start));
    return std::make_shared<host_pin>(std::move(owned),
                                      address_of(for_gpu) - start);
}

const std::shared_ptr<const host_pin> &host_region::pin(const api &hsa)
{
    std::call_once(once_, [&] { pin_ = host_pin::lock(hsa, base_, size_); });
    return pin_;
}

} // namespace rocm_dmabuf::rocm
