// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/info/ucx_library.h"

namespace rocm_dmabuf::info {

/// Tells from the plugin's counters which way bytes have gone since it was
/// made.
class path_meter {
public:
    explicit path_meter(const ucx_library &ucx);

    /// Staging if any of them were.
    std::string path() const;

private:
    const ucx_library &ucx_;
    std::map<std::string, uint64_t> before_;
};

} // namespace rocm_dmabuf::info
