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

} // namespace

dmabuf export_dmabuf(const api &hsa, const allocation &memory)
{
    if (!is_exportable(memory)) {
        throw error(fault::unsupported,
                    cannot_export(memory) +
                        ": it is an IPC attachment or an interop mapping");
    }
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
    if (status != HSA_STATUS_SUCCESS) {
        hsa.fail(status, cannot_export(memory));
    }
    count(counter::exports);
    return {unique_fd(fd), offset};
}

} // namespace rocm_dmabuf::rocm
