// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/unique_fd.h"

/// What libdrm's amdgpu_device_handle points to.
struct amdgpu_device {
    int agent;
    rocm_dmabuf::unique_fd node;
};
