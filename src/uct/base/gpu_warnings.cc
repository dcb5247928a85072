// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/base/gpu_warnings.h"

#include "rocm/runtime/api.h"
#include "uct/base/status.h"
#include "util/mutex.h"

#include <atomic>

namespace rocm_dmabuf::uct {
namespace {

using warnings = std::vector<std::pair<abi::logger, std::string>>;

ranked_mutex mutex;

// Never destroyed, since ROCr may start during exit.
warnings &waiting() REQUIRES(mutex)
{
    static auto *const all = new warnings;
    return *all;
}

void release_gpu_warnings()
{
    warnings due;
    {
        const lock_guard lock(mutex);
        due.swap(waiting());
    }
    for (const auto &[log, text] : due) {
        LOG_THROUGH(log, UCS_LOG_LEVEL_WARN, "%s", text.c_str());
    }
}

decltype(&hsa_amd_memory_pool_allocate) rocrs_allocate;

hsa_status_t allocate(hsa_amd_memory_pool_t pool, size_t size, uint32_t flags,
                      void **address) noexcept
{
    static std::atomic<bool> is_first{true};
    if (is_first.exchange(false)) {
        release_gpu_warnings();
    }
    return rocrs_allocate(pool, size, flags, address);
}

} // namespace

void warn_gpu_users(const abi::logger &log, const std::string &text)
{
    {
        const lock_guard lock(mutex);
        waiting().emplace_back(log, text);
    }
    const std::optional<rocm::loaded_rocr> rocr = rocm::find_loaded_rocr({});
    if (rocr && rocr->is_running) {
        release_gpu_warnings();
    } else {
        LOG_THROUGH(log, UCS_LOG_LEVEL_DIAG, "%s", text.c_str());
    }
}

void warn_at_first_allocation(HsaApiTable &table)
{
    const lock_guard lock(mutex);
    auto &slot = table.amd_ext_->hsa_amd_memory_pool_allocate_fn;
    if (!waiting().empty() && rocrs_allocate == nullptr) {
        rocrs_allocate = std::exchange(slot, allocate);
    }
}

} // namespace rocm_dmabuf::uct
