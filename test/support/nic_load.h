// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// How payload is spread over the simulator's NICs.

#include <cstdint>
#include <vector>

namespace rocm_dmabuf::test {

/// Through registrations of any kind, so far. Each end counts.
std::vector<uint64_t> bytes_by_nic();

/// Each NIC's percentage of the bytes since `before`.
std::vector<double> shares_since(const std::vector<uint64_t> &before);

} // namespace rocm_dmabuf::test
