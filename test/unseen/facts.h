// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What a rank tells the test, in lines of "fact NAME VALUE".

#include "unseen/connection.h"

#include <cstdint>
#include <map>

namespace rocm_dmabuf::test::unseen {

void tell(const std::string &name, const std::string &value);
void tell(const std::string &name, uint64_t value);

/// Its UCX, its threads, its ROCm modules, and the state of ROCr.
void tell_of_process();

/// Its memory domains, and its lanes to the other rank. Both ranks call it.
void tell_of_lanes(rank &self, const connection &link);

/// Tells which bytes the machine's NICs have moved since it was made.
class nic_meter {
public:
    nic_meter();

    /// As "bytes STEP NIC KIND COUNT".
    void tell_of(const std::string &step) const;

private:
    std::map<std::string, uint64_t> before_;
};

} // namespace rocm_dmabuf::test::unseen
