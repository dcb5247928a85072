// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/classify.h"

#include "rocm/memory/cpu_access.h"
#include "rocm/memory/vmm_lock.h"
#include "util/error.h"
#include "util/format.h"

namespace rocm_dmabuf::rocm {
namespace {

// Numbers, since the headers of the build need not match the loaded ROCr.
enum pointer_type {
    type_pool = 1,
    type_interop = 3,
    type_ipc = 4,
    type_vmm = 6,
};

hsa_amd_pointer_info_t pointer_info(const api &hsa, uintptr_t address)
{
    hsa_amd_pointer_info_t info{};
    info.size = sizeof(info);
    hsa.check(hsa.hsa_amd_pointer_info(pointer_to(address), &info, nullptr,
                                       nullptr, nullptr),
              "cannot query a pointer");
    return info;
}

// ROCr counts the byte just past a mapping as inside it, hence the + 1.
// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/runtime.cpp#L3363
bool is_mapped(const runtime &rocm, uintptr_t page)
{
    hsa_access_permission_t access{};
    const hsa_status_t status = rocm.hsa.hsa_amd_vmem_get_access(
        pointer_to(page + 1), &access, rocm.gpus.front().agent);
    if (status == HSA_STATUS_ERROR_INVALID_ALLOCATION) {
        return false;
    }
    rocm.hsa.check(status, "cannot query a VMM mapping");
    return true;
}

// An import may have no pool, which some releases report as a failure.
hsa_amd_memory_pool_t pool_of(const api &hsa,
                              hsa_amd_vmem_alloc_handle_t handle)
{
    hsa_amd_memory_pool_t pool{};
    hsa_amd_memory_type_t type{};
    return hsa.hsa_amd_vmem_get_alloc_properties_from_handle(
               handle, &pool, &type) == HSA_STATUS_SUCCESS
               ? pool
               : hsa_amd_memory_pool_t{};
}

// The releases that tell a mapping's true base and an import's owner, and do
// not crash, are those that retain a handle inside its mapping too.
bool answers_in_full(const api &hsa, uintptr_t mapped_page)
{
    return retain_mapping(hsa, mapped_page + 1).valid();
}

/// Finds the extent of a VMM mapping that was made before the hooks were in
/// place. ROCr 6 tells only the reservation, and ROCr 7 only the size, and not
/// even that of an import, but both retain a handle at its first byte alone.
/// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/runtime.cpp#L3481
class mapping_finder {
public:
    explicit mapping_finder(const runtime &rocm) : rocm_(rocm) {}

    std::optional<allocation> find(uintptr_t mapped_page) const
    {
        const api &hsa = rocm_.hsa;
        const bool told = answers_in_full(hsa, mapped_page);
        uintptr_t base =
            told ? address_of(pointer_info(hsa, mapped_page).agentBaseAddress)
                 : mapped_page;
        vmm_handle handle;
        while (!(handle = retain_mapping(hsa, base)).valid()) {
            base -= page_size;
            // A call that bypassed the hooks may have unmapped it meanwhile.
            if (base % stride == 0 && !is_mapped(rocm_, base)) {
                return std::nullopt;
            }
        }
        const hsa_amd_pointer_info_t info =
            told || !is_opaque_import(hsa, handle.get())
                ? pointer_info(hsa, base)
                : hsa_amd_pointer_info_t{};
        const size_t size = static_cast<int>(info.type) == type_vmm
                                ? info.sizeInBytes
                                : find_end(mapped_page) - base;
        return describe_mapping(rocm_, base, size, handle.get());
    }

private:
    static constexpr size_t stride = 512 * page_size;

    // The mapping ends where the next begins or at a hole. Holes are tested
    // for in strides, since that test is the dearer one.
    uintptr_t find_end(uintptr_t mapped) const
    {
        for (;;) {
            uintptr_t next = mapped + page_size;
            while (next < mapped + stride && !starts_mapping(next)) {
                next += page_size;
            }
            if (!is_mapped(rocm_, next - page_size)) {
                return first_hole(mapped, next - page_size);
            }
            if (starts_mapping(next) || !is_mapped(rocm_, next)) {
                return next;
            }
            mapped = next;
        }
    }

    bool starts_mapping(uintptr_t page) const
    {
        return retain_mapping(rocm_.hsa, page).valid();
    }

    // No mapping starts between the two, so there is one boundary.
    uintptr_t first_hole(uintptr_t mapped, uintptr_t hole) const
    {
        while (hole - mapped > page_size) {
            const uintptr_t middle = page_floor(mapped + (hole - mapped) / 2);
            (is_mapped(rocm_, middle) ? mapped : hole) = middle;
        }
        return hole;
    }

    const runtime &rocm_;
};

const gpu *owner_of_import(const runtime &rocm, uintptr_t base) noexcept
{
    try {
        if (answers_in_full(rocm.hsa, base)) {
            return rocm.gpu_of(pointer_info(rocm.hsa, base).agentOwner);
        }
    } catch (const std::exception &) {
        // It is GPU memory all the same.
    }
    return nullptr;
}

} // namespace

bool is_vmm_mapped(const runtime &rocm, uintptr_t address)
{
    const auto lock = vmm_lock();
    return is_mapped(rocm, page_floor(address));
}

std::optional<hsa_amd_pointer_info_t> info_outside_vmm(const runtime &rocm,
                                                       uintptr_t address)
{
    const auto lock = vmm_lock();
    if (is_mapped(rocm, page_floor(address))) {
        return std::nullopt;
    }
    return pointer_info(rocm.hsa, address);
}

std::optional<allocation> classify(const runtime &rocm, uintptr_t address)
{
    if (address < page_size) {
        return std::nullopt;
    }
    const auto lock = vmm_lock();
    const auto answer = info_outside_vmm(rocm, address);
    if (!answer) {
        return mapping_finder(rocm).find(page_floor(address));
    }
    const hsa_amd_pointer_info_t &info = *answer;
    const int type = info.type;
    if (type != type_pool && type != type_interop && type != type_ipc) {
        return std::nullopt;
    }
    allocation found;
    found.base = address_of(info.agentBaseAddress);
    found.size = info.sizeInBytes;
    if (rocm.is_cpu(info.agentOwner) || !found.contains(address)) {
        return std::nullopt;
    }
    found.id = next_allocation_id();
    found.owner = rocm.gpu_of(info.agentOwner);
    found.kind =
        type == type_interop ? memory_kind::interop : memory_kind::attached;
    if (type == type_pool && found.owner != nullptr) {
        found.kind = memory_kind::pool;
    }
    return found;
}

bool is_backed_hole(const runtime &rocm, uintptr_t address)
{
    const auto info = info_outside_vmm(rocm, address);
    return info && info->type == HSA_EXT_POINTER_TYPE_UNKNOWN &&
           info->sizeInBytes != 0;
}

void require_host_memory(const runtime &rocm, uintptr_t address, size_t length)
{
    if (!cpu_can_read(address) || is_backed_hole(rocm, address)) {
        throw error(error_kind::invalid_address,
                    describe_range(address, length) +
                        " are neither host nor GPU memory; they have been "
                        "freed, or were never mapped");
    }
}

allocation describe_mapping(const runtime &rocm, uintptr_t base, size_t size,
                            hsa_amd_vmem_alloc_handle_t handle)
{
    const hsa_amd_memory_pool_t pool = pool_of(rocm.hsa, handle);
    allocation mapping;
    mapping.base = base;
    mapping.size = size;
    mapping.id = next_allocation_id();
    mapping.owner =
        pool.handle != 0 ? rocm.gpu_of(pool) : owner_of_import(rocm, base);
    mapping.kind =
        rocm.is_host_pool(pool) ? memory_kind::host : memory_kind::vmm;
    return mapping;
}

bool is_opaque_import(const api &hsa, hsa_amd_vmem_alloc_handle_t handle)
{
    return pool_of(hsa, handle).handle == 0;
}

vmm_handle retain_mapping(const api &hsa, uintptr_t base)
{
    hsa_amd_vmem_alloc_handle_t handle{};
    const hsa_status_t status =
        hsa.hsa_amd_vmem_retain_alloc_handle(&handle, pointer_to(base));
    if (status == HSA_STATUS_ERROR_INVALID_ALLOCATION) {
        return {};
    }
    hsa.check(status, "cannot retain a VMM handle");
    return {hsa, handle};
}

} // namespace rocm_dmabuf::rocm
