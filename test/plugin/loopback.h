// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/uct_link.h"

namespace rocm_dmabuf::test {

/// rocm_copy, connected to itself.
struct loopback : private domain, transport {
    loopback() : transport(*this, "rocm_copy") { connect(address()); }

    const domain &md() const { return *this; }

    ucs_status_t put_short(const memory &from, char *to, size_t length) const
    {
        return uct_ep_put_short(ep(), from.at(), length,
                                reinterpret_cast<uintptr_t>(to), 0);
    }

    ucs_status_t get_short(const memory &to, char *from, size_t length) const
    {
        return uct_ep_get_short(ep(), to.at(), length,
                                reinterpret_cast<uintptr_t>(from), 0);
    }
};

} // namespace rocm_dmabuf::test
