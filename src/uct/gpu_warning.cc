// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/gpu_warning.h"

#include "uct/status.h"

#include <utility>

namespace rocm_dmabuf::uct {

void gpu_warning::raise(const std::string &text)
{
    const lock_guard lock(mutex_);
    if (text_.empty()) {
        text_ = text;
    }
    if (gpu_memory_seen_ && !text_.empty() && !std::exchange(given_, true)) {
        PLUGIN_LOG(UCS_LOG_LEVEL_WARN, "%s", text_.c_str());
    }
}

} // namespace rocm_dmabuf::uct
