// SPDX-License-Identifier: BSD-3-Clause
// libdrm's devices.
#include "config.h"

#include "sim/gpu/drm_device.h"

#include "sim/gpu/engines.h"
#include "sim/gpu/nodes.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <libdrm/amdgpu.h>
#include <libdrm/amdgpu_drm.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <cstring>
#include <list>

using namespace rocm_dmabuf;
using namespace rocm_dmabuf::sim;

namespace {

/// libdrm gives every caller that names one GPU the same device, and so the
/// same client. This library stands in for all copies of libdrm, and a second
/// ROCr, as in a wheel, brings its own.
struct open_devices {
    struct entry {
        std::unique_ptr<amdgpu_device> device;
        const void *runtime;
        int references;
    };

    std::mutex mutex;
    std::list<entry> entries;
};

/// Null unless the code belongs to a copy of ROCr.
const void *runtime_holding(const void *code)
{
    Dl_info file{};
    return dladdr(code, &file) != 0 &&
                   strstr(file.dli_fname, "libhsa-runtime64") != nullptr
               ? file.dli_fbase
               : nullptr;
}

} // namespace

extern "C" {

int drmOpenRender(int minor)
{
    if (find_machine() == nullptr) {
        return -ENODEV;
    }
    const int fd = open_render_node(minor, O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int drmClose(int fd)
{
    return close(fd);
}

// ROCr 1.21 waits on a timeline for each change to a page table. Changes take
// effect at once here, so one timeline that is always signalled serves all.
int drmIoctl(int fd, unsigned long request, void *data)
{
    if (!render_node_agent(fd).has_value()) {
        return ioctl(fd, request, data);
    }
    switch (_IOC_NR(request)) {
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_CREATE):
        static_cast<drm_syncobj_create *>(data)->handle = 1;
        return 0;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_DESTROY):
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT):
        return 0;
    default:
        errno = EINVAL;
        return -1;
    }
}

int drmSyncobjCreate(int fd, uint32_t flags, uint32_t *handle)
{
    drm_syncobj_create args{0, flags};
    const int result = drmIoctl(fd, DRM_IOCTL_SYNCOBJ_CREATE, &args);
    *handle = args.handle;
    return result;
}

int drmSyncobjDestroy(int fd, uint32_t handle)
{
    drm_syncobj_destroy args{handle, 0};
    return drmIoctl(fd, DRM_IOCTL_SYNCOBJ_DESTROY, &args);
}

int amdgpu_device_initialize(int fd, uint32_t *major, uint32_t *minor,
                             amdgpu_device_handle *device)
{
    constexpr uint32_t driver_major = 3;
    constexpr uint32_t driver_minor = 57;
    const auto agent = render_node_agent(fd);
    if (!agent.has_value()) {
        return -EBADF;
    }
    *major = driver_major;
    *minor = driver_minor;
    const void *runtime = runtime_holding(__builtin_return_address(0));
    auto &all = per_process<open_devices>();
    const std::lock_guard lock(all.mutex);
    for (open_devices::entry &each : all.entries) {
        if (each.device->agent == *agent &&
            (runtime == nullptr || each.runtime == nullptr ||
             runtime == each.runtime)) {
            ++each.references;
            *device = each.device.get();
            return 0;
        }
    }
    unique_fd node(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (!node.valid()) {
        return -errno;
    }
    *device = new amdgpu_device{*agent, std::move(node)};
    all.entries.push_back(
        {std::unique_ptr<amdgpu_device>(*device), runtime, 1});
    return 0;
}

int amdgpu_device_deinitialize(amdgpu_device_handle device)
{
    auto &all = per_process<open_devices>();
    const std::lock_guard lock(all.mutex);
    all.entries.remove_if([&](open_devices::entry &each) {
        return each.device.get() == device && --each.references == 0;
    });
    return 0;
}

int amdgpu_device_get_fd(amdgpu_device_handle device)
{
    return device->node.get();
}

const char *amdgpu_get_marketing_name(amdgpu_device_handle)
{
    return "Simulated AMD GPU";
}

int amdgpu_query_gpu_info(amdgpu_device_handle, amdgpu_gpu_info *info)
{
    constexpr uint64_t nanoseconds_per_millisecond = 1000000;
    *info = {};
    info->family_id = AMDGPU_FAMILY_AI;
    info->ids_flags = hardware().apu ? AMDGPU_IDS_FLAGS_FUSION : 0;
    info->gpu_counter_freq =
        nanoseconds_per_millisecond / nanoseconds_per_gpu_tick;
    return 0;
}

} // extern "C"
