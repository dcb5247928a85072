// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/driver.h"

#include "util/error.h"
#include "util/mutex.h"

#include <fcntl.h>
#include <sys/ioctl.h>

namespace rocm_dmabuf::rocm {

unique_fd open_device(const std::string &path)
{
    unique_fd opened(open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (!opened.valid()) {
        throw errno_error("cannot open " + path);
    }
    return opened;
}

std::shared_ptr<const unique_fd> shared_kfd()
{
    static ranked_mutex mutex;
    // Never destroyed: a mapping may be made during exit.
    static auto *const in_use = new std::weak_ptr<const unique_fd>;
    const lock_guard lock(mutex);
    std::shared_ptr<const unique_fd> kfd = in_use->lock();
    if (kfd == nullptr) {
        *in_use = kfd = std::make_shared<unique_fd>(open_device("/dev/kfd"));
    }
    return kfd;
}

bool call_driver(int device, unsigned long request, void *arguments)
{
    int result = 0;
    do {
        result = ioctl(device, request, arguments);
    } while (result != 0 && (errno == EINTR || errno == EAGAIN));
    return result == 0;
}

} // namespace rocm_dmabuf::rocm
