// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Preloaded, this makes any UCX claim a version that does not exist yet.

extern "C" void ucp_get_version(unsigned *major, unsigned *minor,
                                unsigned *patch)
{
    *major = 1;
    *minor = 99;
    *patch = 0;
}
