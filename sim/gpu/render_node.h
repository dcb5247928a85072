// SPDX-License-Identifier: BSD-3-Clause
// The clients of a render node, and the ioctls that allocate a buffer there.
// Each client has page tables of its own, and KFD's queues use one client's.
#pragma once

#include "sim/gpu/buffer.h"

#include <vector>

namespace rocm_dmabuf::sim {

/// kfd_ioctl_acquire_vm(). Returns 0 or an errno value.
int give_to_kfd(int fd, int agent);
bool belongs_to_kfd(int fd, int agent);

/// Returns 0 or an errno value. close() is not seen, so a handle lasts until
/// DRM_IOCTL_GEM_CLOSE or the end of the process.
int render_node_ioctl(int fd, int agent, unsigned long request, void *argument);

/// What those ioctls have mapped for the client.
std::vector<buffer_ref> mapped_by_client(int fd);

} // namespace rocm_dmabuf::sim
