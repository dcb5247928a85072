// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/kfd_memory.h"

#include "sim/gpu/engines.h"
#include "sim/gpu/handles.h"
#include "sim/gpu/svm.h"
#include "sim/machine/placement.h"
#include "sim/process/faults.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

namespace rocm_dmabuf::sim::kfd {
namespace {

handle_table &handles()
{
    return per_process<handle_table>();
}

enum class import_call { dmabuf, ipc };

/// amdgpu_amdkfd_gpuvm_import_dmabuf_fd(), or _import_ipcobj().
int import_buffer(import_call call, const buffer_ref &memory, uint32_t gpu_id,
                  uint64_t address, uint64_t &handle)
{
    const auto agent = agent_of(gpu_id);
    if (!agent.has_value()) {
        return EINVAL;
    }
    const auto record = std::make_shared<kfd_record>();
    int error = injected_error(fault_site::import_dmabuf, memory->size());
    if (error == 0) {
        error = record->attachment.import_on_gpu(*memory, *agent);
    }
    if (error != 0) {
        return error;
    }
    if (call == import_call::dmabuf) {
        record->number = gem_numbers(this_machine())
                             .import(hardware().gpu_of(*agent), memory->key(),
                                     this_process());
        if (!record->number.has_value()) {
            return ENOMEM;
        }
        count(counter::shared_imports);
    }
    record->dmabuf = memory;
    handle = handles().add({memory, address, record});
    count(counter::imports);
    return 0;
}

/// kfd_mem_export_dmabuf() goes by the number, once.
int find_dmabuf(kfd_record &record, buffer_ref &result)
{
    static std::mutex exporting;
    const std::lock_guard lock(exporting);
    if (record.dmabuf == nullptr) {
        const auto key =
            gem_numbers(this_machine()).export_buffer(record.number.value());
        if (!key.has_value()) {
            return ENOENT;
        }
        if (key->id == 0) {
            return EPERM; // The application's own pages.
        }
        if (const int error = buffer::share(*key, record.dmabuf); error != 0) {
            return error;
        }
    }
    result = record.dmabuf;
    return 0;
}

bool is_mapped(uint64_t handle, uint64_t address)
{
    const engines::pause paused;
    return std::any_of(paused.tables().begin(), paused.tables().end(),
                       [&](const page_table &table) {
                           const gpu_mapping *found = table.find(address);
                           return found != nullptr && found->handle == handle;
                       });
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
        // ROCr's own host memory is newly mapped, and munmap() would have ended
        // any range that lay there.
        if (args.mmap_offset != args.va_addr &&
            has_svm_range(args.mmap_offset, size)) {
            return EADDRINUSE;
        }
        memory = buffer::from_user_pages(
            *agent, args.flags, reinterpret_cast<char *>(args.mmap_offset),
            size);
        count(counter::pins);
    } else if (buffer::create(*agent, args.flags, size, memory) != 0) {
        return ENOMEM;
    }
    const auto record = std::make_shared<kfd_record>();
    record->number =
        gem_numbers(this_machine())
            .create(hardware().gpu_of(*agent), memory->key(), this_process());
    if (!record->number.has_value()) {
        return ENOMEM;
    }
    args.handle = handles().add({memory, args.va_addr, record});
    args.mmap_offset = mmap_offset_of(args.handle);
    return 0;
}

// amdgpu_amdkfd_gpuvm_free_memory_of_gpu()
int release(kfd_ioctl_free_memory_of_gpu_args &args)
{
    const auto entry = handles().find(args.handle);
    if (!entry.has_value() || entry->kfd == nullptr) {
        return EINVAL;
    }
    if (is_mapped(args.handle, entry->address)) {
        return EBUSY;
    }
    handles().remove(args.handle);
    if ((entry->memory->key().flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) != 0) {
        count(counter::unpins);
    }
    if (entry->kfd->number.has_value()) {
        gem_numbers(this_machine()).release(*entry->kfd->number);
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

int export_dmabuf(export_dmabuf_args &args)
{
    const auto entry = handles().find(args.handle);
    if (!entry.has_value() || entry->kfd == nullptr ||
        hardware().kfd_minor_version < first_kfd_minor_with_export) {
        return EINVAL;
    }
    buffer_ref exported;
    unique_fd file;
    int error = find_dmabuf(*entry->kfd, exported);
    if (error == 0) {
        error = exported->export_dmabuf(file);
    }
    if (error != 0) {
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
        error = import_buffer(import_call::dmabuf, memory, args.gpu_id,
                              args.va_addr, handle);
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
    const int error = import_buffer(import_call::ipc, memory, args.gpu_id,
                                    args.va_addr, args.handle);
    args.mmap_offset = mmap_offset_of(args.handle);
    args.flags = memory->key().flags;
    return error;
}

} // namespace rocm_dmabuf::sim::kfd
