// SPDX-License-Identifier: BSD-3-Clause
#pragma once

namespace rocm_dmabuf::sim {

/// Carries out an ioctl on /dev/kfd. Returns 0 or an errno value.
int kfd_ioctl(unsigned long request, void *argument);

} // namespace rocm_dmabuf::sim
