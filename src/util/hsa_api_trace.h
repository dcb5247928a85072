// SPDX-License-Identifier: BSD-3-Clause
// ROCr's API table.
#pragma once

// Without this the header looks for its neighbours as in ROCr's source tree.
#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>
#undef AMD_INTERNAL_BUILD
