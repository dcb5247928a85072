// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/rocm_dmabuf_sim.h"

#include "sim/gpu/engines.h"
#include "sim/machine/counter_catalog.h"
#include "sim/process/faults.h"
#include "sim/rocr/api_table.h"

#include <cerrno>

using namespace rocm_dmabuf::sim;

namespace {

struct own_catalog {
    counter_catalog names{this_machine()};
};

int check_read(const char *name, const uint64_t *value)
{
    if (name == nullptr || value == nullptr) {
        return EINVAL;
    }
    return find_machine() == nullptr ? ENODEV : 0;
}

} // namespace

int rocm_dmabuf_sim_counter(const char *name, uint64_t *value)
{
    const int error = check_read(name, value);
    return error != 0 ? error
                      : per_process<own_catalog>().names.read(name, *value);
}

int rocm_dmabuf_sim_process_counter(const char *name, uint64_t *value)
{
    const int error = check_read(name, value);
    return error != 0 ? error
                      : per_process<own_catalog>().names.read(
                            name, this_process(), *value);
}

int rocm_dmabuf_sim_fault(const char *spec)
{
    std::string problem;
    const auto parsed = parse_fault(spec != nullptr ? spec : "", problem);
    if (!parsed.has_value() || find_machine() == nullptr) {
        return EINVAL;
    }
    arm_fault(*parsed);
    wrap_rocr_functions();
    return 0;
}

void rocm_dmabuf_sim_clear_faults(void)
{
    clear_faults();
}

void rocm_dmabuf_sim_hold_engines(int hold)
{
    if (find_machine() != nullptr) {
        engines::pause().hold(hold != 0);
        per_process<engines>().wake();
    }
}
