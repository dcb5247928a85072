#include "config.h"

#include "rocm/imported_buffer.h"

#include "rocm/process.h"
#include "util/counters.h"

namespace rocm_dmabuf::rocm {

imported_buffer::imported_buffer(const system &rocm, topology &links, int fd,
                                 size_t size, gpu_location owner)
    : hsa_(rocm.hsa), links_(links), owner_(owner), access_(rocm.gpus.size())
{
    const auto lock = vmm_lock();
    hsa_amd_vmem_alloc_handle_t imported{};
    hsa_.check(hsa_.hsa_amd_vmem_import_shareable_handle(fd, &imported),
               "cannot import a peer's dma-buf");
    // The mapping keeps the buffer once this reference is gone.
    const vmm_handle handle(hsa_, imported);

    void *address = nullptr;
    hsa_.check(hsa_.hsa_amd_vmem_address_reserve(&address, size, 0, 0),
               "cannot reserve addresses for a peer's buffer");
    memory_ = {address_of(address), size, next_allocation_id(),
               rocm.gpu_at(owner), memory_kind::peer};
    const hsa_status_t status =
        hsa_.hsa_amd_vmem_map(address, size, 0, imported, 0);
    if (status != HSA_STATUS_SUCCESS) {
        hsa_.hsa_amd_vmem_address_free(address, size);
        hsa_.fail(status, "cannot map a peer's buffer");
    }
    count(counter::ipc_imports);
    count(counter::ipc_mapped_bytes, static_cast<int64_t>(size));
}

imported_buffer::~imported_buffer()
{
    if (in_forked_child()) {
        return;
    }
    const auto lock = vmm_lock();
    void *address = pointer_to(memory_.base);
    if (hsa_.hsa_amd_vmem_unmap(address, memory_.size) == HSA_STATUS_SUCCESS) {
        hsa_.hsa_amd_vmem_address_free(address, memory_.size);
        count(counter::ipc_mapped_bytes, -static_cast<int64_t>(memory_.size));
    }
}

bool imported_buffer::grant(const gpu &accessor)
{
    std::atomic<access> &state = access_[accessor.index];
    if (state != access::untried) {
        return state == access::granted;
    }
    // Asked first because a refusal leaves ROCr 6 unable to unmap the buffer.
    if (owner_ != unknown_location &&
        !links_.can_map(accessor.location, owner_)) {
        state = access::unreachable;
        return false;
    }
    const auto lock = vmm_lock();
    if (state == access::untried) {
        const hsa_amd_memory_access_desc_t request{HSA_ACCESS_PERMISSION_RW,
                                                   accessor.agent};
        const hsa_status_t status = hsa_.hsa_amd_vmem_set_access(
            pointer_to(memory_.base), memory_.size, &request, 1);
        if (status != HSA_STATUS_SUCCESS) {
            spoiled_ = true;
            hsa_.fail(status, "cannot give a GPU access to a peer's buffer");
        }
        state = access::granted;
    }
    return true;
}

} // namespace rocm_dmabuf::rocm
