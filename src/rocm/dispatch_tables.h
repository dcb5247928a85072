#pragma once

// Without this, the header includes its siblings by paths that exist only in
// ROCr's source tree.
#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>
