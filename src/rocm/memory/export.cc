// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/export.h"

#include "rocm/memory/classify.h"
#include "rocm/memory/export_check.h"
#include "rocm/memory/vmm_lock.h"
#include "util/counters.h"
#include "util/error.h"
#include "util/format.h"

#include <cstring>

namespace rocm_dmabuf::rocm {
namespace {

hsa_status_t export_through_handle(const api &hsa, uintptr_t base, int &fd)
{
    const auto lock = vmm_lock();
    const vmm_handle handle = retain_mapping(hsa, base);
    return handle.valid()
               ? hsa.hsa_amd_vmem_export_shareable_handle(&fd, handle.get(), 0)
               : HSA_STATUS_ERROR_INVALID_ALLOCATION;
}

std::string cannot_export(const allocation &memory)
{
    return "cannot export " + describe_range(memory.base, memory.size) +
           " as a dma-buf";
}

error none_kept(const allocation &memory, const char *kind)
{
    return {error_kind::unsupported,
            cannot_export(memory) + ": it is " + kind +
                ", and no dma-buf was kept for it; map it after UCX has "
                "started, and keep ulimit -n above 8 times the number of such "
                "mappings"};
}

hsa_status_t export_by_address(const api &hsa, const allocation &memory,
                               dmabuf &exported)
{
    int fd = -1;
    uint64_t offset = 0;
    const hsa_status_t status = hsa.hsa_amd_portable_export_dmabuf(
        pointer_to(memory.base), memory.size, &fd, &offset);
    if (status == HSA_STATUS_SUCCESS) {
        exported = {unique_fd(fd), offset};
    }
    return status;
}

// The handle comes first, since an export by address crashes on the record
// that ROCr keeps of an interop mapping that once lay there. Today's releases
// map a handle from its start and refuse such an export, but a later one may
// honour the offset, and must be asked where a part of a buffer lies.
// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/runtime.cpp#L844
hsa_status_t export_mapping(const api &hsa, const allocation &memory,
                            dmabuf &exported)
{
    int fd = -1;
    hsa_status_t status = export_through_handle(hsa, memory.base, fd);
    if (status != HSA_STATUS_SUCCESS) {
        return status;
    }
    exported.fd = unique_fd(fd);
    if (lseek(fd, 0, SEEK_END) > static_cast<off_t>(memory.size)) {
        status = export_by_address(hsa, memory, exported);
    }
    return status == HSA_STATUS_ERROR_INVALID_ALLOCATION ? HSA_STATUS_SUCCESS
                                                         : status;
}

dmabuf export_through_rocr(const api &hsa, const allocation &memory)
{
    dmabuf exported;
    const hsa_status_t status = memory.kind == memory_kind::vmm
                                    ? export_mapping(hsa, memory, exported)
                                    : export_by_address(hsa, memory, exported);
    if (status == HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS) {
        throw none_kept(memory, "an imported VMM handle");
    }
    if (status != HSA_STATUS_SUCCESS) {
        hsa.fail(status, cannot_export(memory));
    }
    if (memory.kind == memory_kind::pool &&
        is_another_buffer(exported.fd.get(), exported.offset, memory.base)) {
        throw error(error_kind::io,
                    cannot_export(memory) +
                        ": the kernel gives another buffer in its place; "
                        "start UCX before the buffer is allocated");
    }
    return exported;
}

// In its other mode, ROCr would offer the buffer to anybody on a socket.
bool makes_driver_handles(const api &hsa)
{
    const char *legacy = std::getenv("HSA_ENABLE_IPC_MODE_LEGACY");
    return legacy != nullptr ? std::strcmp(legacy, "1") == 0 : hsa.is_rocm_6;
}

} // namespace

ipc_handle export_ipc_handle(const api &hsa, const allocation &memory)
{
    // The driver's handle is the start of ROCr's.
    hsa_amd_ipc_memory_t made{};
    ipc_handle handle{};
    if (memory.kind == memory_kind::pool && makes_driver_handles(hsa) &&
        hsa.hsa_amd_ipc_memory_create(pointer_to(memory.base),
                                      page_ceil(memory.size),
                                      &made) == HSA_STATUS_SUCCESS) {
        std::memcpy(handle.data(), made.handle, sizeof(handle));
    }
    return handle;
}

dmabuf export_dmabuf(tracker &known, const allocation &memory)
{
    if (!is_exportable(memory)) {
        throw error(error_kind::unsupported,
                    cannot_export(memory) + ": it is an IPC attachment");
    }
    dmabuf exported;
    if (memory.kind != memory_kind::pool) {
        exported.fd = known.dmabufs().duplicate(memory.base);
    }
    if (!exported.fd.valid()) {
        // ROCr would crash, as it would for an attachment.
        // https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/runtime.cpp#L2917
        if (memory.kind == memory_kind::interop) {
            throw none_kept(memory, "an interop mapping or an IPC attachment");
        }
        exported = export_through_rocr(known.rocm().hsa, memory);
    }
    count(counter::exports);
    return exported;
}

} // namespace rocm_dmabuf::rocm
