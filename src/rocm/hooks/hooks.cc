// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/hooks/hooks.h"

#include "rocm/hooks/code_objects.h"
#include "rocm/memory/classify.h"
#include "rocm/memory/export_check.h"
#include "rocm/memory/reservation.h"
#include "rocm/memory/vmm_lock.h"
#include "util/fork.h"
#include "util/hsa_api_trace.h"

namespace rocm_dmabuf::rocm {
namespace {

const api *hooked;
tracker_source *find_tracker;
std::atomic<tracker *> known_tracker;

const api &next()
{
    return *hooked;
}

tracker &memory()
{
    return *known_tracker;
}

bool is_tracking()
{
    if (in_forked_child) {
        return false;
    }
    if (known_tracker == nullptr) {
        if (tracker *found = find_tracker()) {
            known_tracker = found;
        }
    }
    return known_tracker != nullptr;
}

// The application's call goes ahead whatever happens to our books.
template <typename Update>
void record(Update update) noexcept
{
    try {
        update();
    } catch (const std::exception &) {
        // The next query of that address asks ROCr again.
    }
}

hsa_status_t after_allocate(hsa_status_t status, hsa_amd_memory_pool_t pool,
                            size_t size, void *const *address) noexcept
{
    const gpu *owner = memory().rocm().gpu_of(pool);
    if (status == HSA_STATUS_SUCCESS && owner != nullptr) {
        record([&] {
            memory().pool_allocated(address_of(*address), size, *owner);
        });
    }
    return status;
}

hsa_status_t on_pool_allocate(hsa_amd_memory_pool_t pool, size_t size,
                              uint32_t flags, void **address) noexcept
{
    return after_allocate(
        next().hsa_amd_memory_pool_allocate(pool, size, flags, address), pool,
        size, address);
}

// A region is a pool under its older name.
hsa_status_t on_region_allocate(hsa_region_t region, size_t size,
                                void **address) noexcept
{
    return after_allocate(next().hsa_memory_allocate(region, size, address),
                          {region.handle}, size, address);
}

// For a free that ROCr does not call back for. Another thread may be given the
// addresses before the call returns, so the buffer is forgotten first.
template <typename Free>
hsa_status_t free_unwatched(void *address, Free free) noexcept
{
    std::optional<allocation> gone;
    record([&] { gone = memory().forget_unwatched(address_of(address)); });
    const hsa_status_t status = free();
    if (status != HSA_STATUS_SUCCESS && gone) {
        record([&] {
            memory().mapped({gone->base, gone->size, next_allocation_id(),
                             gone->owner, gone->kind});
        });
    }
    return status;
}

template <auto Free>
hsa_status_t on_free(void *address) noexcept
{
    const auto free = [&] { return (next().*Free)(address); };
    return memory().watches_all_pool_memory() ? free()
                                              : free_unwatched(address, free);
}

template <auto Function, auto Hook, typename... Args>
hsa_status_t if_tracking(Args... args) noexcept
{
    return is_tracking() ? Hook(args...) : (next().*Function)(args...);
}

template <auto Function, typename... Args>
hsa_status_t serialised(Args... args) noexcept
{
    const auto lock = vmm_lock();
    return (next().*Function)(args...);
}

// The lock keeps another thread from reusing the address or the handle before
// `update` has told the kept dma-bufs of a successful call.
template <auto Function, typename Update, typename... Args>
hsa_status_t keeping_dmabufs(Update update, Args... args) noexcept
{
    const auto lock = vmm_lock();
    const hsa_status_t status = (next().*Function)(args...);
    if (status == HSA_STATUS_SUCCESS) {
        record([&] { update(memory().dmabufs()); });
    }
    return status;
}

template <auto Detach>
hsa_status_t on_detach(void *address) noexcept
{
    return free_unwatched(address, [&] {
        return keeping_dmabufs<Detach>(
            [&](kept_dmabufs &kept) { kept.unmapped(address_of(address), 1); },
            address);
    });
}

hsa_status_t on_ipc_attach(const hsa_amd_ipc_memory_t *handle, size_t size,
                           uint32_t count, const hsa_agent_t *agents,
                           void **address) noexcept
{
    const hsa_status_t status =
        next().hsa_amd_ipc_memory_attach(handle, size, count, agents, address);
    if (status == HSA_STATUS_SUCCESS) {
        memory().access_changed();
        record([&] { memory().ipc_attached(address_of(*address)); });
    }
    return status;
}

template <auto Map, typename... Args>
hsa_status_t map_for_interop(int fd, void *const *address,
                             Args... args) noexcept
{
    const hsa_status_t status = keeping_dmabufs<Map>(
        [&](kept_dmabufs &kept) {
            kept.interop_mapped(address_of(*address), fd);
        },
        args...);
    if (status == HSA_STATUS_SUCCESS) {
        memory().access_changed();
        record([&] { memory().rediscover(address_of(*address)); });
    }
    return status;
}

hsa_status_t on_interop_map(uint32_t count, hsa_agent_t *agents, int fd,
                            uint32_t flags, size_t *size, void **address,
                            size_t *metadata_size,
                            const void **metadata) noexcept
{
    return map_for_interop<&api::hsa_amd_interop_map_buffer>(
        fd, address, count, agents, fd, flags, size, address, metadata_size,
        metadata);
}

hsa_status_t on_sized_interop_map(uint32_t count, hsa_agent_t *agents, int fd,
                                  uint32_t flags, size_t size_hint,
                                  size_t *size, void **address,
                                  size_t *metadata_size,
                                  const void **metadata) noexcept
{
    return map_for_interop<&api::hsa_amd_interop_map_buffer_with_size>(
        fd, address, count, agents, fd, flags, size_hint, size, address,
        metadata_size, metadata);
}

hsa_status_t on_create(hsa_amd_memory_pool_t pool, size_t size,
                       hsa_amd_memory_type_t type, uint64_t flags,
                       hsa_amd_vmem_alloc_handle_t *handle) noexcept
{
    const auto lock = vmm_lock();
    const hsa_status_t status =
        next().hsa_amd_vmem_handle_create(pool, size, type, flags, handle);
    if (status == HSA_STATUS_SUCCESS &&
        memory().rocm().gpu_of(pool) != nullptr) {
        settle_export(next(), *handle);
    }
    return status;
}

hsa_status_t on_import(int fd, hsa_amd_vmem_alloc_handle_t *handle) noexcept
{
    return keeping_dmabufs<&api::hsa_amd_vmem_import_shareable_handle>(
        [&](kept_dmabufs &kept) {
            if (is_opaque_import(next(), *handle)) {
                kept.imported(*handle, fd);
            }
        },
        fd, handle);
}

hsa_status_t on_retain(hsa_amd_vmem_alloc_handle_t *handle,
                       void *address) noexcept
{
    return keeping_dmabufs<&api::hsa_amd_vmem_retain_alloc_handle>(
        [&](kept_dmabufs &kept) {
            kept.retained(*handle, address_of(address));
        },
        handle, address);
}

hsa_status_t on_release(hsa_amd_vmem_alloc_handle_t handle) noexcept
{
    return keeping_dmabufs<&api::hsa_amd_vmem_handle_release>(
        [&](kept_dmabufs &kept) { kept.released(handle); }, handle);
}

template <auto Function, typename... Args>
hsa_status_t on_access_change(Args... args) noexcept
{
    const hsa_status_t status = serialised<Function>(args...);
    memory().access_changed();
    return status;
}

// The mapping is recorded from the arguments: ROCr 1.21 crashes when asked
// about an imported one.
// https://github.com/ROCm/rocm-systems/pull/11449
hsa_status_t on_map(void *address, size_t size, size_t offset,
                    hsa_amd_vmem_alloc_handle_t handle, uint64_t flags) noexcept
{
    allocation mapping;
    const hsa_status_t status = keeping_dmabufs<&api::hsa_amd_vmem_map>(
        [&](kept_dmabufs &kept) {
            hide_host_pages(address_of(address), size);
            mapping = describe_mapping(memory().rocm(), address_of(address),
                                       size, handle);
            kept.mapped(mapping.base, handle);
        },
        address, size, offset, handle, flags);
    if (status == HSA_STATUS_SUCCESS) {
        record([&] { memory().mapped(mapping); });
    }
    return status;
}

hsa_status_t on_unmap(void *address, size_t size) noexcept
{
    const hsa_status_t status = keeping_dmabufs<&api::hsa_amd_vmem_unmap>(
        [&](kept_dmabufs &kept) {
            reserve_again(address_of(address), size);
            kept.unmapped(address_of(address), size);
        },
        address, size);
    if (status == HSA_STATUS_SUCCESS) {
        record([&] { memory().unmapped(address_of(address), size); });
    }
    return status;
}

// The loader takes its memory from inside ROCr, where no hook sees it, and
// frees it with the deallocation callback. A variable has its address from the
// time that its program is frozen.
hsa_status_t on_freeze(hsa_executable_t program, const char *options) noexcept
{
    const hsa_status_t status = next().hsa_executable_freeze(program, options);
    if (status == HSA_STATUS_SUCCESS) {
        record([&] {
            for (const uintptr_t base : load_addresses(next(), program)) {
                memory().rediscover(base);
            }
        });
    }
    return status;
}

template <auto Function>
using signature_of = std::remove_reference_t<decltype(api{}.*Function)>;

// The type of `Hook` makes the compiler check each signature.
template <auto Function, signature_of<Function> Hook>
hook make_hook(const char *name, api &hsa, hook::table_type table,
               std::optional<size_t> offset)
{
    const signature_of<Function> replacement = if_tracking<Function, Hook>;
    return {name, reinterpret_cast<void *>(replacement),
            reinterpret_cast<void **>(&(hsa.*Function)), table, offset};
}

} // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define CORE_HOOK(name, ...)                                                   \
    make_hook<&api::name, __VA_ARGS__>(#name, hsa, hook::core_table,           \
                                       offsetof(CoreApiTable, name##_fn))
#define AMD_HOOK(name, ...)                                                    \
    make_hook<&api::name, __VA_ARGS__>(#name, hsa, hook::amd_table,            \
                                       offsetof(AmdExtTable, name##_fn))
#define GENERIC_AMD_HOOK(name, kind) AMD_HOOK(name, kind<&api::name>)
// NOLINTEND(bugprone-macro-parentheses)

std::vector<hook> make_hooks(api &hsa, tracker_source *source)
{
    hooked = &hsa;
    find_tracker = source;
    std::vector<hook> hooks{
        CORE_HOOK(hsa_memory_allocate, on_region_allocate),
        CORE_HOOK(hsa_memory_free, on_free<&api::hsa_memory_free>),
        CORE_HOOK(hsa_executable_freeze, on_freeze),
        AMD_HOOK(hsa_amd_memory_pool_allocate, on_pool_allocate),
        GENERIC_AMD_HOOK(hsa_amd_memory_pool_free, on_free),
        AMD_HOOK(hsa_amd_ipc_memory_attach, on_ipc_attach),
        GENERIC_AMD_HOOK(hsa_amd_ipc_memory_detach, on_detach),
        AMD_HOOK(hsa_amd_interop_map_buffer, on_interop_map),
        GENERIC_AMD_HOOK(hsa_amd_interop_unmap_buffer, on_detach),
        AMD_HOOK(hsa_amd_vmem_map, on_map),
        AMD_HOOK(hsa_amd_vmem_unmap, on_unmap),
        GENERIC_AMD_HOOK(hsa_amd_agents_allow_access, on_access_change),
        GENERIC_AMD_HOOK(hsa_amd_vmem_set_access, on_access_change),
        AMD_HOOK(hsa_amd_vmem_handle_create, on_create),
        AMD_HOOK(hsa_amd_vmem_handle_release, on_release),
        AMD_HOOK(hsa_amd_vmem_retain_alloc_handle, on_retain),
        GENERIC_AMD_HOOK(hsa_amd_vmem_export_shareable_handle, serialised),
        AMD_HOOK(hsa_amd_vmem_import_shareable_handle, on_import),
        GENERIC_AMD_HOOK(hsa_amd_vmem_get_alloc_properties_from_handle,
                         serialised),
    };
    if (hsa.hsa_amd_interop_map_buffer_with_size != nullptr) {
        hooks.push_back(make_hook<&api::hsa_amd_interop_map_buffer_with_size,
                                  on_sized_interop_map>(
            "hsa_amd_interop_map_buffer_with_size", hsa, hook::amd_table,
            std::nullopt));
    }
    return hooks;
}

} // namespace rocm_dmabuf::rocm
