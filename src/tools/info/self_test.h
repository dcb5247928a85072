// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/info/child.h"

#include <string>

namespace rocm_dmabuf::info {

struct transfer_result {
    std::string failure; ///< Empty if every byte arrived.
    std::string path;    ///< The route that the plugin's counters show.
};

/// Sends a buffer from each GPU out through a NIC and back into the same GPU,
/// with UCP and the plugin, in a child process.
class self_test {
public:
    /// `port` is as in UCX_NET_DEVICES. Call it before starting ROCr.
    self_test(const std::string &port, const std::string &rocr_library);

    transfer_result result_of(unsigned gpu_index) const;
    const words &messages() const { return outcome_.messages; }

    /// Far above where UCP starts to prefer zero-copy, and not a whole page.
    static constexpr size_t transfer_size = (1 << 20) + 1000;

private:
    child_outcome outcome_;
};

} // namespace rocm_dmabuf::info
