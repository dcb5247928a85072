// SPDX-License-Identifier: BSD-3-Clause
// <linux/kfd_ioctl.h> includes <drm/drm.h>, which some distributions ship only
// under libdrm's name.
#pragma once

#include <libdrm/drm.h>
