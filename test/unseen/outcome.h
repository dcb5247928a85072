// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Runs a scenario, and reads what its ranks have told.

#include "unseen/scenario.h"

#include <cstdint>
#include <map>
#include <set>

namespace rocm_dmabuf::test::unseen {

/// Each end of a transfer counts.
struct nic_bytes {
    uint64_t dmabuf = 0;
    uint64_t peermem = 0;
    uint64_t host = 0;

    uint64_t of_gpus() const { return dmabuf + peermem; }
    uint64_t total() const { return of_gpus() + host; }
};

struct lane {
    size_t nic = 0;
    std::string route; ///< the transport, the NIC's path, and the peer's NIC
    /// As UCP prints them, such as "am" and "rma_bw", without their priorities.
    std::set<std::string> roles;

    bool is_for(const char *role) const { return roles.count(role) != 0; }
};

struct rank_outcome {
    /// See facts.h.
    std::map<std::string, std::string> facts;
    /// Those through NICs, in UCP's order.
    std::vector<lane> lanes;
    /// Every other line that it has printed.
    strings printed;

    /// Throws if the rank has not told it.
    uint64_t number(const std::string &name) const;
    bool has_domain(const std::string &name) const;
};

struct outcome {
    bool succeeded = false;
    /// The command and its output, for the message of a failure.
    std::string transcript;
    std::array<rank_outcome, 2> ranks;
    /// For each step that has used a NIC, the bytes of each NIC.
    std::map<std::string, std::vector<nic_bytes>> steps;
};

/// A job that fails is no failure of the test. One that succeeds on another UCX
/// or module than it should have is.
outcome run(const scenario &job);

} // namespace rocm_dmabuf::test::unseen
