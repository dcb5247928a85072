// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "bench/bench.h"
#include "support/nic_load.h"

#include <sys/wait.h>

namespace rocm_dmabuf::test {
namespace {

[[noreturn]] void transfer_on(size_t gpu, rank &self)
{
    setenv("ROCR_VISIBLE_DEVICES", std::to_string(gpu).c_str(), 1);
    {
        link both(self);
        both.transfer_all(pool_memory(16 * MiB), 0, 16 * MiB, std::nullopt);
    }
    std::exit(status_of_this_rank());
}

} // namespace

void measure_nic_shares(size_t gigabits)
{
    const std::vector<uint64_t> before = bytes_by_nic();
    for (size_t gpu = 0; gpu < before.size(); ++gpu) {
        std::vector<rank> pair = rank::connect_all(2);
        for (rank &each : pair) {
            if (fork() == 0) {
                rank self = std::move(each);
                pair.clear();
                transfer_on(gpu, self);
            }
        }
    }
    for (int status = 0; wait(&status) > 0;) {
        if (status != 0) {
            give_up("a rank failed");
        }
    }
    size_t nic = 0;
    for (const double share : shares_since(before)) {
        report("at_" + std::to_string(gigabits) + "_nic" +
                   std::to_string(nic++),
               share);
    }
}

} // namespace rocm_dmabuf::test
