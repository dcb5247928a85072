// SPDX-License-Identifier: BSD-3-Clause
// The counters by name.
#pragma once

#include "sim/machine/machine.h"

#include <map>
#include <string>
#include <vector>

namespace rocm_dmabuf::sim {

class counter_catalog {
public:
    explicit counter_catalog(const machine &owner);

    /// In alphabetical order.
    std::vector<std::string> names() const;

    /// These return 0 or an errno value.
    int read(std::string_view name, uint64_t &value) const;
    int read(std::string_view name, process_number process,
             uint64_t &value) const;

private:
    /// How the value for the whole machine is found.
    enum class total { counted, live_processes, vram_bytes, buffers };

    /// The sum of some adjacent counts.
    struct entry {
        size_t first;
        size_t length = 1;
        total method = total::counted;

        uint64_t sum(const counter_block &block) const;
    };

    void add_gpu_counters();
    void add_nic_counter(const char *name, nic_counter which,
                         total method = total::counted);
    uint64_t sum_over_live_processes(const entry &counts) const;

    const machine &machine_;
    std::map<std::string, entry, std::less<>> entries_;
};

} // namespace rocm_dmabuf::sim
