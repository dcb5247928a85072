// The libdrm functions that ROCr calls, chiefly to map VMM memory.
#include "config.h"

#include "sim/gpu/cpu_mapping.h"
#include "sim/gpu/engines.h"
#include "sim/gpu/handles.h"
#include "sim/gpu/nodes.h"
#include "sim/process/faults.h"

#include <fcntl.h>
#include <libdrm/amdgpu.h>
#include <libdrm/amdgpu_drm.h>
#include <sys/mman.h>

#include <cerrno>
#include <set>

using namespace rocm_dmabuf;
using namespace rocm_dmabuf::sim;

struct amdgpu_device {
    int agent;
    unique_fd node;
};

struct amdgpu_bo {
    int agent;
    uint64_t handle;
    buffer_ref memory;
    int references = 0;
    std::set<uint64_t> gpu_addresses{};
    void *cpu_address = nullptr;
};

namespace {

/// libdrm keeps one object for each buffer on each device.
struct imported_buffers {
    std::mutex mutex;
    std::map<std::pair<int, uint64_t>, std::unique_ptr<amdgpu_bo>> objects;
};

/// Enters the driver for what would be one ioctl on a render node.
std::unique_lock<std::mutex> enter_driver()
{
    capture_runtime_mmap_calls();
    count(counter::ioctls);
    return std::unique_lock(per_process<imported_buffers>().mutex);
}

int map_on_gpu(amdgpu_bo &object, uint64_t offset, uint64_t size,
               uint64_t address)
{
    const buffer &memory = *object.memory;
    if (size == 0 || (address | offset) % page_size != 0 ||
        size > memory.size() || offset > memory.size() - size ||
        !memory.reachable_from(object.agent) ||
        !engines::pause()
             .table(object.agent)
             .map({object.memory, address, offset, size, true, object.handle,
                   false})) {
        return -EINVAL;
    }
    object.gpu_addresses.insert(address);
    return 0;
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

int drmCommandWriteRead(int fd, unsigned long command, void *data,
                        unsigned long)
{
    if (!render_node_agent(fd).has_value() || command != DRM_AMDGPU_GEM_MMAP) {
        return -EINVAL;
    }
    const auto lock = enter_driver();
    auto *args = static_cast<drm_amdgpu_gem_mmap *>(data);
    args->out.addr_ptr = mmap_offset_of(args->in.handle);
    return 0;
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
    unique_fd node(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (!node.valid()) {
        return -errno;
    }
    *major = driver_major;
    *minor = driver_minor;
    *device = new amdgpu_device{*agent, std::move(node)};
    return 0;
}

int amdgpu_device_deinitialize(amdgpu_device_handle device)
{
    delete device;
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
    info->gpu_counter_freq =
        nanoseconds_per_millisecond / nanoseconds_per_gpu_tick;
    return 0;
}

int amdgpu_bo_import(amdgpu_device_handle device, amdgpu_bo_handle_type type,
                     uint32_t fd, amdgpu_bo_import_result *result)
{
    const auto lock = enter_driver();
    buffer_ref memory;
    int error = type == amdgpu_bo_handle_type_dma_buf_fd
                    ? buffer::from_dmabuf(fd, memory)
                    : EINVAL;
    if (error == 0) {
        error = injected_error(fault_site::import_dmabuf, memory->size());
    }
    if (error != 0) {
        return -error;
    }
    auto &object = per_process<imported_buffers>()
                       .objects[{device->agent, memory->key().id}];
    if (object == nullptr) {
        const uint64_t handle = per_process<handle_table>().add({memory, 0});
        object = std::make_unique<amdgpu_bo>(
            amdgpu_bo{device->agent, handle, memory});
    }
    ++object->references;
    count(counter::imports);
    *result = {object.get(), memory->size()};
    return 0;
}

int amdgpu_bo_export(amdgpu_bo_handle object, amdgpu_bo_handle_type type,
                     uint32_t *handle)
{
    if (type != amdgpu_bo_handle_type_kms) {
        return -EINVAL;
    }
    *handle = object->handle;
    return 0;
}

int amdgpu_bo_cpu_map(amdgpu_bo_handle object, void **cpu)
{
    if (object->cpu_address == nullptr) {
        void *address =
            map_buffer(*object->memory, nullptr, object->memory->size(),
                       PROT_READ | PROT_WRITE, MAP_SHARED);
        if (address == MAP_FAILED) {
            return -errno;
        }
        object->cpu_address = address;
    }
    *cpu = object->cpu_address;
    return 0;
}

int amdgpu_bo_free(amdgpu_bo_handle object)
{
    // ROCr frees a null object after an import has failed.
    if (object == nullptr) {
        return 0;
    }
    auto lock = enter_driver();
    auto &objects = per_process<imported_buffers>().objects;
    const auto entry = objects.find({object->agent, object->memory->key().id});
    // A forked child does not find what it inherited.
    if (entry == objects.end() || --object->references > 0) {
        return 0;
    }
    const std::unique_ptr<amdgpu_bo> last = std::move(entry->second);
    objects.erase(entry);
    lock.unlock();

    if (last->cpu_address != nullptr) {
        munmap(last->cpu_address, last->memory->size());
    }
    per_process<handle_table>().remove(last->handle);
    const engines::pause paused;
    for (const uint64_t address : last->gpu_addresses) {
        paused.table(last->agent).unmap(address, last->handle);
    }
    return 0;
}

// Like libdrm's, this ignores the flags and always maps for reading and
// writing.
int amdgpu_bo_va_op(amdgpu_bo_handle object, uint64_t offset, uint64_t size,
                    uint64_t address, uint64_t, uint32_t operation)
{
    const auto lock = enter_driver();
    if (operation == AMDGPU_VA_OP_MAP) {
        return map_on_gpu(*object, offset, page_ceil(size), address);
    }
    if (operation != AMDGPU_VA_OP_UNMAP) {
        return -EINVAL;
    }
    object->gpu_addresses.erase(address);
    return engines::pause().table(object->agent).unmap(address, object->handle)
               ? 0
               : -ENOENT;
}

} // extern "C"
