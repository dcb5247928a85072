// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/usage.h"
#include "util/counters.h"

namespace rocm_dmabuf::metrics {

struct process {
    /// Random, since containers repeat process ids, and may repeat host names.
    std::string id;
    std::string pid;
    std::string host;
    std::string program;
    std::string slurm_job;

    static process current();
};

struct figures {
    std::array<uint64_t, counter_names.size()> counters{};
    std::map<std::string, nic::usage::row> nics;
    uint64_t unix_time = 0;

    static figures current(nic::usage &registered);
};

/// In Prometheus's text format. A pure function.
std::string exposition(const process &who, const figures &now);

} // namespace rocm_dmabuf::metrics
