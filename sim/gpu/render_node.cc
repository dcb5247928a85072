// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/render_node.h"

#include "sim/gpu/nodes.h"
#include "sim/process/process.h"

#include <libdrm/amdgpu_drm.h>
#include <linux/kfd_ioctl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>

namespace rocm_dmabuf::sim {
namespace {

struct gem_object {
    uint32_t client;
    buffer_ref memory;
    bool mapped = false;
};

struct clients {
    std::mutex mutex;
    /// By agent; 0 until KFD has been given one.
    std::array<uint32_t, max_gpu_agents> of_kfd{};
    std::map<uint32_t, gem_object> objects;
    uint32_t last_handle = 0;

    gem_object *find(uint32_t client, uint32_t handle)
    {
        const auto found = objects.find(handle);
        return found != objects.end() && found->second.client == client
                   ? &found->second
                   : nullptr;
    }
};

// amdgpu_gem_create_ioctl()
int create(clients &all, uint32_t client, int agent,
           drm_amdgpu_gem_create &args)
{
    const uint32_t flags = buffer_key::gem_flag |
                           KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE |
                           ((args.in.domains & AMDGPU_GEM_DOMAIN_VRAM) != 0
                                ? KFD_IOC_ALLOC_MEM_FLAGS_VRAM
                                : KFD_IOC_ALLOC_MEM_FLAGS_GTT);
    buffer_ref memory;
    const int error =
        buffer::create(agent, flags, page_ceil(args.in.bo_size), memory);
    if (error == 0) {
        all.objects[++all.last_handle] = {client, memory};
        args.out = {all.last_handle, 0};
    }
    return error;
}

// amdgpu_gem_va_ioctl(). No engine uses these page tables.
int map(gem_object *object, const drm_amdgpu_gem_va &args)
{
    if (object == nullptr) {
        return ENOENT;
    }
    constexpr uint64_t lowest_address = 1 << 16;
    if (args.operation != AMDGPU_VA_OP_MAP ||
        args.va_address < lowest_address ||
        (args.va_address | args.map_size) % page_size != 0 ||
        args.offset_in_bo + args.map_size > object->memory->size()) {
        return EINVAL;
    }
    object->mapped = true;
    return 0;
}

// drm_prime_handle_to_fd_ioctl()
int export_object(const gem_object *object, drm_prime_handle &args)
{
    unique_fd file;
    const int error =
        object != nullptr ? object->memory->export_dmabuf(file) : ENOENT;
    args.fd = file.release();
    return error;
}

// amdgpu_info_ioctl()
int describe(const drm_amdgpu_info &args)
{
    if (args.query != AMDGPU_INFO_DEV_INFO || args.return_size == 0 ||
        args.return_pointer == 0) {
        return EINVAL;
    }
    drm_amdgpu_info_device device{};
    device.family = AMDGPU_FAMILY_AI;
    device.ids_flags = hardware().apu ? AMDGPU_IDS_FLAGS_FUSION : 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel's interface
    std::memcpy(reinterpret_cast<void *>(args.return_pointer), &device,
                std::min<size_t>(args.return_size, sizeof(device)));
    return 0;
}

} // namespace

int give_to_kfd(int fd, int agent)
{
    if (render_node_agent(fd) != agent) {
        return EINVAL;
    }
    auto &all = per_process<clients>();
    const std::lock_guard lock(all.mutex);
    if (all.of_kfd[agent] == 0) {
        all.of_kfd[agent] = drm_client_of(fd);
    }
    return all.of_kfd[agent] == drm_client_of(fd) ? 0 : EBUSY;
}

bool belongs_to_kfd(int fd, int agent)
{
    auto &all = per_process<clients>();
    const std::lock_guard lock(all.mutex);
    return all.of_kfd[agent] == drm_client_of(fd);
}

int render_node_ioctl(int fd, int agent, unsigned long request, void *argument)
{
    count(counter::ioctls);
    const uint32_t client = drm_client_of(fd);
    auto &all = per_process<clients>();
    const std::lock_guard lock(all.mutex);
    switch (_IOC_NR(request)) {
    case _IOC_NR(DRM_IOCTL_AMDGPU_INFO):
        return describe(*static_cast<drm_amdgpu_info *>(argument));
    case _IOC_NR(DRM_IOCTL_AMDGPU_GEM_CREATE):
        return create(all, client, agent,
                      *static_cast<drm_amdgpu_gem_create *>(argument));
    case _IOC_NR(DRM_IOCTL_AMDGPU_GEM_VA): {
        const auto &args = *static_cast<drm_amdgpu_gem_va *>(argument);
        return map(all.find(client, args.handle), args);
    }
    case _IOC_NR(DRM_IOCTL_PRIME_HANDLE_TO_FD): {
        auto &args = *static_cast<drm_prime_handle *>(argument);
        return export_object(all.find(client, args.handle), args);
    }
    case _IOC_NR(DRM_IOCTL_GEM_CLOSE): {
        const uint32_t handle = static_cast<drm_gem_close *>(argument)->handle;
        if (all.find(client, handle) == nullptr) {
            return EINVAL;
        }
        all.objects.erase(handle);
        return 0;
    }
    default:
        return EINVAL;
    }
}

std::vector<buffer_ref> mapped_by_client(int fd)
{
    const uint32_t client = drm_client_of(fd);
    auto &all = per_process<clients>();
    const std::lock_guard lock(all.mutex);
    std::vector<buffer_ref> mapped;
    for (const auto &[handle, object] : all.objects) {
        if (object.client == client && object.mapped) {
            mapped.push_back(object.memory);
        }
    }
    return mapped;
}

} // namespace rocm_dmabuf::sim
