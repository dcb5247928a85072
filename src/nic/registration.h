// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/pieces.h"
#include "nic/router.h"

namespace rocm_dmabuf::nic {

/// A request to register a piece of GPU memory with one NIC.
class request {
public:
    struct dmabuf_place {
        int fd;
        size_t offset;
    };

    explicit request(const piece &range) : range(range) {}

    const piece range;
    /// Where the range starts, if the caller has a dma-buf of it already.
    std::optional<dmabuf_place> offered;
    /// Set on success, for whoever holds the registration.
    usage::share counted;

    /// Returns why the NIC refused, and logs nothing: a second try may follow.
    virtual std::optional<error> by_dmabuf(dmabuf_place place) = 0;
    /// The last resort, which reports its own failure.
    virtual bool by_address() = 0;

protected:
    ~request() = default;
};

/// The pieces in which that NIC takes a range. Throws if it cannot.
std::vector<piece> pieces_for(router &nics, const routed_nic &target,
                              const rocm::coverage &range, extent wanted);

/// Registers by the NIC's path, or by the next best if this buffer cannot take
/// that. Throws if there is none, and returns false if `by_address` does.
bool register_piece(router &nics, const routed_nic &target, request &wanted);

} // namespace rocm_dmabuf::nic
