// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/process/faults.h"

#include "sim/machine/functions.h"
#include "sim/machine/parse.h"
#include "sim/process/process.h"
#include "sim/process/random_source.h"

#include <algorithm>
#include <mutex>

namespace rocm_dmabuf::sim {
namespace {

struct armed_fault {
    /// Its skip and count go down as calls match.
    fault_spec spec;
    random_source random;

    bool fires(std::string_view site, uint64_t size)
    {
        if (site != spec.site || size < spec.min_size || spec.count == 0) {
            return false;
        }
        if (spec.skip > 0) {
            --spec.skip;
            return false;
        }
        return random.chance(spec.rate);
    }
};

struct fault_table {
    std::mutex mutex;
    std::vector<armed_fault> faults;
    std::atomic<bool> empty = true;

    fault_table()
    {
        if (find_machine() == nullptr) {
            return;
        }
        for (const std::string_view line :
             split(hardware().faults.data(), '\n')) {
            std::string problem;
            if (const auto spec = parse_fault(line, problem);
                spec.has_value()) {
                add(*spec);
            }
        }
    }

    void add(const fault_spec &spec)
    {
        faults.push_back({spec, random_source(spec.seed)});
        empty = false;
    }
};

} // namespace

void arm_fault(const fault_spec &spec)
{
    auto &table = per_process<fault_table>();
    const std::lock_guard lock(table.mutex);
    table.add(spec);
}

void clear_faults()
{
    auto &table = per_process<fault_table>();
    const std::lock_guard lock(table.mutex);
    table.faults.clear();
    table.empty = true;
}

bool fault_armed(std::string_view site)
{
    auto &table = per_process<fault_table>();
    const std::lock_guard lock(table.mutex);
    return std::any_of(
        table.faults.begin(), table.faults.end(),
        [&](const armed_fault &fault) { return fault.spec.site == site; });
}

int injected_error(std::string_view site, uint64_t size)
{
    auto &table = per_process<fault_table>();
    if (table.empty) {
        return 0;
    }
    const std::lock_guard lock(table.mutex);
    int error = 0;
    // Every fault sees the call, so that each one's skip counts all of them.
    for (armed_fault &fault : table.faults) {
        if (fault.fires(site, size) && error == 0) {
            --fault.spec.count;
            error = fault.spec.error;
            count(counter::injected_faults);
        }
    }
    return error;
}

int enter_function(std::string_view name, uint64_t size)
{
    if (find_machine() == nullptr) {
        return 0;
    }
    if (hardware().trace_calls) {
        count(call_counter_index(find_function(name).value()));
    }
    return injected_error(name, size);
}

} // namespace rocm_dmabuf::sim
