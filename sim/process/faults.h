// SPDX-License-Identifier: BSD-3-Clause
// The faults that are armed in this process, and the counting of calls.
#pragma once

#include "sim/machine/fault_spec.h"

namespace rocm_dmabuf::sim {

void arm_fault(const fault_spec &spec);
void clear_faults();
bool fault_armed(std::string_view site);

/// Notes one pass through a site. Returns the errno value to fail with, or 0.
int injected_error(std::string_view site, uint64_t size = 0);

/// The same for a function of ROCr or libibverbs, which --trace-calls counts.
int enter_function(std::string_view name, uint64_t size = 0);

} // namespace rocm_dmabuf::sim
