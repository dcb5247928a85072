// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/gpu_warnings.h"

#include "rocm/api.h"
#include "uct/status.h"
#include "util/mutex.h"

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

} // namespace rocm_dmabuf::uct
