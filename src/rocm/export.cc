#include "config.h"

#include "rocm/export.h"

#include "rocm/classify.h"
#include "rocm/process.h"
#include "util/counters.h"
#include "util/error.h"
#include "util/format.h"

namespace rocm_dmabuf::rocm {
namespace {

// ROCr ignores the offset when it maps a handle, so a mapping starts where
// its buffer does.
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
    return {fault::unsupported,
            cannot_export(memory) + ": it is " + kind +
                ", and no dma-buf was kept for it; map it after UCX has "
                "started, and keep ulimit -n above 8 times the number of such "
                "mappings"};
}

dmabuf export_through_rocr(const api &hsa, const allocation &memory)
{
    int fd = -1;
    uint64_t offset = 0;
    hsa_status_t status = hsa.hsa_amd_portable_export_dmabuf(
        pointer_to(memory.base), memory.size, &fd, &offset);
    // Only a patched ROCr 7 knows VMM memory there.
    if (status == HSA_STATUS_ERROR_INVALID_ALLOCATION &&
        memory.kind == memory_kind::vmm) {
        offset = 0;
        status = export_through_handle(hsa, memory.base, fd);
    }
    if (status == HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS) {
        throw none_kept(memory, "an imported VMM handle");
    }
    if (status != HSA_STATUS_SUCCESS) {
        hsa.fail(status, cannot_export(memory));
    }
    return {unique_fd(fd), offset};
}

} // namespace

dmabuf export_dmabuf(tracker &known, const allocation &memory)
{
    if (!is_exportable(memory)) {
        throw error(fault::unsupported,
                    cannot_export(memory) + ": it is an IPC attachment");
    }
    dmabuf exported;
    if (memory.kind != memory_kind::pool) {
        exported.fd = known.dmabufs().duplicate(memory.base);
    }
    if (!exported.fd.valid()) {
        // ROCr would crash, as it would for an attachment.
        if (memory.kind == memory_kind::interop) {
            throw none_kept(memory, "an interop mapping or an IPC attachment");
        }
        exported = export_through_rocr(known.rocm().hsa, memory);
    }
    count(counter::exports);
    return exported;
}

} // namespace rocm_dmabuf::rocm
