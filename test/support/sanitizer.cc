// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/sanitizer.h"

static bool turned_off = false;

extern "C" __attribute__((visibility("default"))) int __lsan_is_turned_off()
{
    return turned_off ? 1 : 0;
}

void rocm_dmabuf::test::turn_leak_sanitizer_off()
{
    turned_off = true;
}
