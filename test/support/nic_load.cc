// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/nic_load.h"

#include "support/probes.h"

#include <filesystem>
#include <numeric>

namespace rocm_dmabuf::test {

std::vector<uint64_t> bytes_by_nic()
{
    std::vector<uint64_t> bytes;
    for (;;) {
        const std::string nic = std::to_string(bytes.size());
        if (!std::filesystem::exists("/sys/class/infiniband/sim" + nic)) {
            return bytes;
        }
        uint64_t sum = 0;
        for (const char *kind : {"dmabuf", "peermem", "host"}) {
            sum += machine_counter("nic" + nic + ".bytes." + kind);
        }
        bytes.push_back(sum);
    }
}

std::vector<double> shares_since(const std::vector<uint64_t> &before)
{
    const std::vector<uint64_t> now = bytes_by_nic();
    std::vector<double> shares(now.size());
    for (size_t nic = 0; nic < now.size(); ++nic) {
        shares[nic] = static_cast<double>(now[nic] - before[nic]);
    }
    const double total = std::accumulate(shares.begin(), shares.end(), 0.);
    for (double &each : shares) {
        each *= 100 / total;
    }
    return shares;
}

} // namespace rocm_dmabuf::test
