// SPDX-License-Identifier: BSD-3-Clause
#pragma once

namespace rocm_dmabuf::test {

/// Makes this rank's node one without /dev/kfd, for a plugin yet to start.
void hide_gpu_driver();

} // namespace rocm_dmabuf::test
