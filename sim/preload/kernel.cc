// SPDX-License-Identifier: BSD-3-Clause
// The system calls that name no file.
#include "config.h"

#include "sim/gpu/kfd.h"
#include "sim/gpu/nodes.h"
#include "sim/gpu/render_node.h"
#include "sim/preload/next.h"
#include "sim/process/process.h"

#include <linux/kfd_ioctl.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>

#include <cerrno>
#include <cstdarg>
#include <cstring>

using namespace rocm_dmabuf::sim;

extern "C" {

int ioctl(int fd, unsigned long request, ...) noexcept
{
    static auto *const next = next_definition(ioctl, "ioctl");
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    constexpr unsigned drm_ioctl_base = 'd';
    const auto agent = _IOC_TYPE(request) == drm_ioctl_base
                           ? render_node_agent(fd)
                           : std::nullopt;
    if (!agent.has_value() &&
        (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE || !is_kfd(fd))) {
        return next(fd, request, argument);
    }
    const int saved_errno = errno;
    const int error = agent.has_value()
                          ? render_node_ioctl(fd, *agent, request, argument)
                          : kfd_ioctl(request, argument);
    errno = error != 0 ? error : saved_errno;
    return error != 0 ? -1 : 0;
}

int uname(utsname *names) noexcept
{
    static auto *const next = next_definition(uname, "uname");
    static_assert(sizeof(names->release) == description::max_release + 1);
    const int result = next(names);
    if (result == 0 && find_machine() != nullptr) {
        memcpy(names->release, hardware().kernel_release.data(),
               sizeof(names->release));
    }
    return result;
}

} // extern "C"
