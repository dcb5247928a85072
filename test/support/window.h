// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/devices.h"

namespace rocm_dmabuf::test {

inline constexpr size_t window_size = size_t{4} << 20;

/// Pinned host memory through which one thread reads and writes the GPUs.
class window {
public:
    window();

    char *bytes() const { return bytes_; }
    void copy(char *to, hsa_agent_t to_agent, const char *from,
              hsa_agent_t from_agent, size_t length) const;

private:
    char *bytes_;
    hsa_signal_t done_{};
};

const window &own_window();

} // namespace rocm_dmabuf::test
