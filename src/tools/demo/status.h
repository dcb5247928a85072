// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <ucs/type/status.h>

#include <stdexcept>
#include <string>

namespace rocm_dmabuf::demo {

inline void check(ucs_status_t status, const std::string &call)
{
    if (status != UCS_OK) {
        throw std::runtime_error(call + ": " + ucs_status_string(status));
    }
}

} // namespace rocm_dmabuf::demo
