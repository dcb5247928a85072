// SPDX-License-Identifier: BSD-3-Clause
// /proc/self/maps, as it is on hardware.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace rocm_dmabuf::sim {

/// Opens a copy in which the CPU's mappings of buffers name a render node, and
/// the devices' views are missing. UCX finds GPU memory by that name. Behaves
/// as open() does.
int open_proc_maps(int flags);

/// Whether the CPU has a buffer mapped anywhere in the range.
bool cpu_maps_buffer(uint64_t address, uint64_t size);

/// Whether a device's page faults would succeed all over a range of a process.
/// They find no pages behind the CPU's mapping of a buffer.
bool has_host_pages(pid_t process, uint64_t address, uint64_t size,
                    bool writing);

} // namespace rocm_dmabuf::sim
