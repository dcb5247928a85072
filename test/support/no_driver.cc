// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/no_driver.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace {
bool has_no_driver = false;
} // namespace

extern "C" __attribute__((visibility("default"))) int access(const char *path,
                                                             int mode) noexcept
{
    if (has_no_driver && std::strcmp(path, "/dev/kfd") == 0) {
        errno = ENOENT;
        return -1;
    }
    return faccessat(AT_FDCWD, path, mode, 0);
}

void rocm_dmabuf::test::hide_gpu_driver()
{
    has_no_driver = true;
}
