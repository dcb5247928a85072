// SPDX-License-Identifier: BSD-3-Clause
// libdrm's buffers, through which ROCr maps VMM memory and checks IPC handles.
#include "config.h"

#include "sim/gpu/cpu_mapping.h"
#include "sim/gpu/drm_device.h"
#include "sim/gpu/engines.h"
#include "sim/gpu/handles.h"
#include "sim/gpu/hold.h"
#include "sim/gpu/nodes.h"
#include "sim/process/faults.h"

#include <libdrm/amdgpu.h>
#include <libdrm/amdgpu_drm.h>
#include <linux/kfd_ioctl.h>
#include <sys/mman.h>

#include <cerrno>
#include <set>

using namespace rocm_dmabuf;
using namespace rocm_dmabuf::sim;

struct amdgpu_bo {
    int agent;
    uint64_t handle;
    buffer_ref memory;
    hold attachment;
    int references = 0;
    std::set<uint64_t> gpu_addresses{};
    void *cpu_address = nullptr;
};

namespace {

/// libdrm keeps one object for each buffer on each device.
struct open_buffers {
    std::mutex mutex;
    std::map<std::pair<int, uint64_t>, std::unique_ptr<amdgpu_bo>> objects;
    std::map<uint64_t, amdgpu_bo *> by_handle;
};

/// Enters the driver for what would be one ioctl on a render node.
std::unique_lock<std::mutex> enter_driver()
{
    capture_runtime_mmap_calls();
    count(counter::ioctls);
    return std::unique_lock(per_process<open_buffers>().mutex);
}

int open_object(int agent, const buffer_ref &memory, amdgpu_bo_handle &result)
{
    auto &objects = per_process<open_buffers>().objects;
    auto entry = objects.find({agent, memory->key().id});
    if (entry == objects.end()) {
        hold attachment;
        if (const int error = attachment.import_on_gpu(*memory, agent);
            error != 0) {
            return error;
        }
        const uint64_t handle = per_process<handle_table>().add({memory, 0});
        entry = objects
                    .emplace(std::pair(agent, memory->key().id),
                             new amdgpu_bo{agent, handle, memory,
                                           std::move(attachment)})
                    .first;
        per_process<open_buffers>().by_handle[handle] = entry->second.get();
    }
    result = entry->second.get();
    ++result->references;
    return 0;
}

/// amdgpu_gem_va_ioctl(). Returns 0 or a negative errno value.
int change_mapping(amdgpu_bo &object, uint32_t operation, uint64_t address,
                   uint64_t offset, uint64_t size, bool writable)
{
    const engines::pause paused;
    page_table &table = paused.table(object.agent);
    if (operation == AMDGPU_VA_OP_UNMAP) {
        object.gpu_addresses.erase(address);
        return table.unmap(address, object.handle) ? 0 : -ENOENT;
    }
    const buffer &memory = *object.memory;
    if (operation != AMDGPU_VA_OP_MAP || size == 0 ||
        (address | offset | size) % page_size != 0 || size > memory.size() ||
        offset > memory.size() - size ||
        !table.map({object.memory, address, offset, size, writable,
                    object.handle, false})) {
        return -EINVAL;
    }
    object.gpu_addresses.insert(address);
    return 0;
}

int change_mapping(int agent, const drm_amdgpu_gem_va &args)
{
    const auto &objects = per_process<open_buffers>().by_handle;
    const auto entry = objects.find(args.handle);
    if (entry == objects.end() || entry->second->agent != agent) {
        return -ENOENT;
    }
    return change_mapping(*entry->second, args.operation, args.va_address,
                          args.offset_in_bo, args.map_size,
                          (args.flags & AMDGPU_VM_PAGE_WRITEABLE) != 0);
}

} // namespace

extern "C" {

int drmCommandWriteRead(int fd, unsigned long command, void *data,
                        unsigned long)
{
    const auto agent = render_node_agent(fd);
    if (!agent.has_value()) {
        return -EINVAL;
    }
    const auto lock = enter_driver();
    if (command == DRM_AMDGPU_GEM_VA) {
        return change_mapping(*agent, *static_cast<drm_amdgpu_gem_va *>(data));
    }
    if (command != DRM_AMDGPU_GEM_MMAP) {
        return -EINVAL;
    }
    auto *args = static_cast<drm_amdgpu_gem_mmap *>(data);
    args->out.addr_ptr = mmap_offset_of(args->in.handle);
    return 0;
}

int amdgpu_bo_alloc(amdgpu_device_handle device,
                    amdgpu_bo_alloc_request *request, amdgpu_bo_handle *result)
{
    const auto lock = enter_driver();
    const uint32_t flags =
        buffer_key::gem_flag | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE |
        ((request->preferred_heap & AMDGPU_GEM_DOMAIN_VRAM) != 0
             ? KFD_IOC_ALLOC_MEM_FLAGS_VRAM
             : KFD_IOC_ALLOC_MEM_FLAGS_GTT);
    buffer_ref memory;
    const int error = buffer::create(device->agent, flags,
                                     page_ceil(request->alloc_size), memory);
    return -(error != 0 ? error : open_object(device->agent, memory, *result));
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
    if (error == 0) {
        error = open_object(device->agent, memory, result->buf_handle);
    }
    if (error != 0) {
        return -error;
    }
    count(counter::imports);
    result->alloc_size = memory->size();
    return 0;
}

int amdgpu_bo_export(amdgpu_bo_handle object, amdgpu_bo_handle_type type,
                     uint32_t *handle)
{
    if (type == amdgpu_bo_handle_type_kms) {
        *handle = object->handle;
        return 0;
    }
    if (type != amdgpu_bo_handle_type_dma_buf_fd) {
        return -EINVAL;
    }
    const auto lock = enter_driver();
    unique_fd file;
    const int error = object->memory->export_dmabuf(file);
    if (error == 0) {
        *handle = file.release();
    }
    return -error;
}

int amdgpu_bo_query_info(amdgpu_bo_handle object, amdgpu_bo_info *info)
{
    const auto lock = enter_driver();
    *info = {};
    info->alloc_size = object->memory->size();
    info->preferred_heap =
        object->memory->vram() ? AMDGPU_GEM_DOMAIN_VRAM : AMDGPU_GEM_DOMAIN_GTT;
    return -buffer_store(this_machine())
                .read_metadata(object->memory->key(), info->metadata);
}

int amdgpu_bo_set_metadata(amdgpu_bo_handle object, amdgpu_bo_metadata *data)
{
    const auto lock = enter_driver();
    return -buffer_store(this_machine())
                .write_metadata(object->memory->key(), *data);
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
    auto &objects = per_process<open_buffers>().objects;
    const auto entry = objects.find({object->agent, object->memory->key().id});
    // A forked child does not find what it inherited.
    if (entry == objects.end() || --object->references > 0) {
        return 0;
    }
    const std::unique_ptr<amdgpu_bo> last = std::move(entry->second);
    objects.erase(entry);
    per_process<open_buffers>().by_handle.erase(last->handle);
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
    return change_mapping(*object, operation, address, offset, page_ceil(size),
                          true);
}

} // extern "C"
