// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/kfd_memory.h"

#include "sim/gpu/engines.h"
#include "sim/gpu/handles.h"
#include "sim/machine/placement.h"
#include "sim/process/faults.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>

namespace rocm_dmabuf::sim::kfd {
namespace {

handle_table &handles()
{
    return per_process<handle_table>();
}

bool pages_exist(uint64_t address, uint64_t size)
{
    return syscall(SYS_msync, address, size, MS_ASYNC) == 0;
}

int finish_import(const buffer_ref &memory, uint64_t address, uint64_t &handle)
{
    if (const int error =
            injected_error(fault_site::import_dmabuf, memory->size());
        error != 0) {
        return error;
    }
    handle = handles().add({memory, address});
    count(counter::imports);
    return 0;
}

/// Calls `change(agent, entry)`, which returns whether it could, for each GPU
/// that the request still lists as not done.
template <typename request, typename operation>
int for_each_gpu(request &args, const operation &change)
{
    const auto entry = handles().find(args.handle);
    if (!entry.has_value()) {
        return EINVAL;
    }
    const auto *ids = reinterpret_cast<uint32_t *>(args.device_ids_array_ptr);
    for (; args.n_success < args.n_devices; ++args.n_success) {
        const auto agent = agent_of(ids[args.n_success]);
        if (!agent.has_value() || !change(*agent, *entry)) {
            return EINVAL;
        }
    }
    return 0;
}

} // namespace

std::optional<int> agent_of(uint32_t gpu_id)
{
    const uint32_t agent = gpu_id - first_kfd_gpu_id;
    if (agent >= static_cast<uint32_t>(hardware().gpu_agents())) {
        return std::nullopt;
    }
    return agent;
}

int available_memory(available_memory_args &args)
{
    const auto agent = agent_of(args.gpu_id);
    if (!agent.has_value()) {
        return EINVAL;
    }
    buffer_usage usage;
    const int error = buffer_store(this_machine()).collect_all(usage);
    // amdgpu_amdkfd_get_available_memory()
    const uint64_t taken =
        this_machine().state().vram_used[*agent] +
        placement(this_machine()).totals(*agent).off_the_report;
    args.available =
        hardware().vram_bytes - std::min(taken, hardware().vram_bytes);
    return error;
}

int allocate(kfd_ioctl_alloc_memory_of_gpu_args &args)
{
    const auto agent = agent_of(args.gpu_id);
    const uint64_t size = page_ceil(args.size);
    if (!agent.has_value() || size == 0) {
        return EINVAL;
    }
    buffer_ref memory;
    if ((args.flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) != 0) {
        if (!pages_exist(args.mmap_offset, size)) {
            return EFAULT;
        }
        memory = buffer::from_user_pages(
            *agent, args.flags, reinterpret_cast<char *>(args.mmap_offset),
            size);
    } else if (buffer::create(*agent, args.flags, size, memory) != 0) {
        return ENOMEM;
    }
    args.handle = handles().add({memory, args.va_addr});
    args.mmap_offset = mmap_offset_of(args.handle);
    return 0;
}

int release(kfd_ioctl_free_memory_of_gpu_args &args)
{
    const auto entry = handles().find(args.handle);
    if (!entry.has_value()) {
        return EINVAL;
    }
    handles().remove(args.handle);
    const engines::pause paused;
    for (page_table &table : paused.tables()) {
        table.unmap(entry->address, args.handle);
    }
    return 0;
}

int map(kfd_ioctl_map_memory_to_gpu_args &args)
{
    const engines::pause paused;
    return for_each_gpu(args, [&](int agent, const buffer_handle &entry) {
        const buffer &memory = *entry.memory;
        const bool writable =
            (memory.key().flags & KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE) != 0;
        return entry.address != 0 && memory.reachable_from(agent) &&
               paused.table(agent).map({entry.memory, entry.address, 0,
                                        memory.size(), writable, args.handle,
                                        true});
    });
}

int unmap(kfd_ioctl_unmap_memory_from_gpu_args &args)
{
    const engines::pause paused;
    return for_each_gpu(args, [&](int agent, const buffer_handle &entry) {
        paused.table(agent).unmap(entry.address, args.handle);
        return true;
    });
}

// This only grants access. Nothing migrates, and ranges outlive munmap().
int set_svm_attributes(kfd_ioctl_svm_args &args)
{
    if (!hardware().svm || args.op != KFD_IOCTL_SVM_OP_SET_ATTR) {
        return EINVAL;
    }
    if (!pages_exist(args.start_addr, args.size)) {
        return EFAULT;
    }
    const engines::pause paused;
    for (uint32_t i = 0; i < args.nattr; ++i) {
        const kfd_ioctl_svm_attribute &attribute = args.attrs[i];
        if (attribute.type != KFD_IOCTL_SVM_ATTR_ACCESS &&
            attribute.type != KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE) {
            continue;
        }
        const auto agent = agent_of(attribute.value);
        if (!agent.has_value()) {
            return EINVAL;
        }
        paused.table(*agent).share(args.start_addr,
                                   args.start_addr + args.size);
    }
    return 0;
}

int export_dmabuf(export_dmabuf_args &args)
{
    const auto entry = handles().find(args.handle);
    if (!entry.has_value() ||
        hardware().kfd_minor_version < first_kfd_minor_with_export) {
        return EINVAL;
    }
    unique_fd file;
    if (const int error = entry->memory->export_dmabuf(file); error != 0) {
        return error;
    }
    if ((args.flags & O_CLOEXEC) == 0) {
        fcntl(file.get(), F_SETFD, 0);
    }
    args.dmabuf_fd = file.release();
    return 0;
}

int describe_dmabuf(kfd_ioctl_get_dmabuf_info_args &args)
{
    constexpr uint32_t visible_flags = KFD_IOC_ALLOC_MEM_FLAGS_VRAM |
                                       KFD_IOC_ALLOC_MEM_FLAGS_GTT |
                                       KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC;
    buffer_ref memory;
    if (const int error = buffer::from_dmabuf(args.dmabuf_fd, memory);
        error != 0) {
        return error;
    }
    args.size = memory->size();
    args.gpu_id = first_kfd_gpu_id + memory->agent();
    args.metadata_size = 0;
    args.flags = memory->key().flags & visible_flags;
    return 0;
}

int import_dmabuf(kfd_ioctl_import_dmabuf_args &args)
{
    buffer_ref memory;
    uint64_t handle = 0;
    int error = buffer::from_dmabuf(args.dmabuf_fd, memory);
    if (error == 0) {
        error = finish_import(memory, args.va_addr, handle);
    }
    args.handle = handle;
    return error;
}

int ipc_export(ipc_export_args &args)
{
    const auto entry = handles().find(args.handle);
    if (!hardware().dkms || !entry.has_value()) {
        return EINVAL;
    }
    if (entry->memory->user_pages()) {
        return EPERM;
    }
    args.share_handle = entry->memory->key();
    return 0;
}

int ipc_import(ipc_import_args &args)
{
    buffer_ref memory;
    if (!hardware().dkms || buffer::from_key(args.share_handle, memory) != 0) {
        return EINVAL;
    }
    const int error = finish_import(memory, args.va_addr, args.handle);
    args.mmap_offset = mmap_offset_of(args.handle);
    args.flags = memory->key().flags;
    return error;
}

} // namespace rocm_dmabuf::sim::kfd
