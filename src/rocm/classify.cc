#include "config.h"

#include "rocm/classify.h"

#include "rocm/process.h"

#include <algorithm>

namespace rocm_dmabuf::rocm {
namespace {

// Numbers, since the headers of the build need not match the loaded ROCr.
enum pointer_type {
    type_pool = 1,
    type_locked = 2,
    type_interop = 3,
    type_ipc = 4,
    type_vmm = 6,
};

/// Finds the extent of a VMM mapping that was made before the hooks were in
/// place. ROCr 6 tells only the reservation, and unpatched ROCr 7 only the
/// size, but both let a handle be retained at a mapping's first byte alone.
class mapping_finder {
public:
    explicit mapping_finder(const system &rocm) : rocm_(rocm) {}

    std::optional<allocation> find(uintptr_t page) const
    {
        // An odd address shows whether the base is true or merely an echo.
        const hsa_amd_pointer_info_t info = pointer_info(rocm_.hsa, page + 1);
        const uintptr_t reported = address_of(info.agentBaseAddress);
        const bool knows_size = static_cast<int>(info.type) == type_vmm;
        if (!knows_size && !is_mapped(page)) {
            return std::nullopt;
        }
        const bool echoed = reported == page + 1;
        uintptr_t base = knows_size && !echoed ? reported : page;
        const uintptr_t lowest =
            echoed ? page - std::min(page, info.sizeInBytes) : reported;
        vmm_handle handle;
        while (!(handle = retain_mapping(rocm_.hsa, base)).valid()) {
            if (base <= lowest) {
                return std::nullopt;
            }
            base -= page_size;
        }
        const size_t size =
            knows_size ? info.sizeInBytes
                       : find_end(page, reported + info.sizeInBytes) - base;
        return describe_mapping(rocm_, base, size, handle.get());
    }

private:
    // ROCr counts the byte just past a mapping as inside it, hence the + 1.
    bool is_mapped(uintptr_t page) const
    {
        hsa_access_permission_t access{};
        const hsa_status_t status = rocm_.hsa.hsa_amd_vmem_get_access(
            pointer_to(page + 1), &access, rocm_.gpus.front().agent);
        if (status == HSA_STATUS_ERROR_INVALID_ALLOCATION) {
            return false;
        }
        rocm_.hsa.check(status, "cannot query a VMM mapping");
        return true;
    }

    // The mapping ends where the next begins or at a hole. Holes are tested
    // for in strides, since that test is the dearer one.
    uintptr_t find_end(uintptr_t mapped, uintptr_t limit) const
    {
        constexpr size_t stride = 512 * page_size;
        for (;;) {
            const uintptr_t stop = std::min(limit, mapped + stride);
            uintptr_t next = mapped + page_size;
            while (next < stop && !starts_mapping(next)) {
                next += page_size;
            }
            if (!is_mapped(next - page_size)) {
                return first_hole(mapped, next - page_size);
            }
            if (next == limit || starts_mapping(next)) {
                return next;
            }
            if (!is_mapped(next)) {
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
            (is_mapped(middle) ? mapped : hole) = middle;
        }
        return hole;
    }

    const system &rocm_;
};

// Some ROCm 7 releases crash when asked about an import. Those that know its
// owner are later ones, which can be told by their retaining inside a mapping.
const gpu *owner_of_import(const system &rocm, uintptr_t base) noexcept
{
    try {
        if (retain_mapping(rocm.hsa, base + 1).valid()) {
            return rocm.gpu_of(pointer_info(rocm.hsa, base).agentOwner);
        }
    } catch (const std::exception &) {
        // It is GPU memory all the same.
    }
    return nullptr;
}

} // namespace

hsa_amd_pointer_info_t pointer_info(const api &hsa, uintptr_t address)
{
    hsa_amd_pointer_info_t info{};
    info.size = sizeof(info);
    hsa.check(hsa.hsa_amd_pointer_info(pointer_to(address), &info, nullptr,
                                       nullptr, nullptr),
              "cannot query a pointer");
    return info;
}

std::optional<allocation> classify(const system &rocm, uintptr_t address)
{
    if (address < page_size) {
        return std::nullopt;
    }
    const hsa_amd_pointer_info_t info = pointer_info(rocm.hsa, address);
    const int type = info.type;
    if (info.agentBaseAddress == nullptr || type == type_locked) {
        return std::nullopt;
    }
    if (type != type_pool && type != type_interop && type != type_ipc) {
        const auto lock = vmm_lock();
        return mapping_finder(rocm).find(page_floor(address));
    }
    allocation found;
    found.base = address_of(info.agentBaseAddress);
    found.size = info.sizeInBytes;
    if (rocm.is_cpu(info.agentOwner) || !found.contains(address)) {
        return std::nullopt;
    }
    found.id = next_allocation_id();
    found.owner = rocm.gpu_of(info.agentOwner);
    found.kind = type == type_pool && found.owner != nullptr
                     ? memory_kind::pool
                     : memory_kind::attached;
    return found;
}

allocation describe_mapping(const system &rocm, uintptr_t base, size_t size,
                            hsa_amd_vmem_alloc_handle_t handle)
{
    // An import may have no pool, which ROCr 7 reports as a failure.
    hsa_amd_memory_pool_t pool{};
    hsa_amd_memory_type_t type{};
    if (rocm.hsa.hsa_amd_vmem_get_alloc_properties_from_handle(
            handle, &pool, &type) != HSA_STATUS_SUCCESS) {
        pool = {};
    }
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
