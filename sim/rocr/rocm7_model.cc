// SPDX-License-Identifier: BSD-3-Clause
// ROCr 1.21.0 of July 2026, and the same with rocm-systems pull requests 11449
// and 13989 to 13992 applied.
#include "config.h"

#include "sim/rocr/rocm7_model.h"

#include "sim/machine/buffer_store.h"
#include "sim/process/process.h"
#include "sim/rocr/batch_copy.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

namespace rocm_dmabuf::sim {
namespace {

constexpr uint32_t reserved_pointer_type = 5;
constexpr uint32_t vmm_pointer_type = 6;

using vmm_handle = hsa_amd_vmem_alloc_handle_t;

/// The functions of the runtime underneath.
CoreApiTable real_core;
AmdExtTable real;

struct vmm_range {
    char *base;
    size_t size;
    /// These are unset in a reservation.
    vmm_handle handle{};
    hsa_agent_t owner{};
    bool imported = false;
};

class range_set {
public:
    void add(const vmm_range &range)
    {
        by_end_[range.base + range.size] = range;
    }

    void remove(void *base, size_t size)
    {
        const char *start = static_cast<char *>(base);
        by_end_.erase(by_end_.upper_bound(start),
                      by_end_.upper_bound(start + size));
    }

    std::optional<vmm_range> find(const void *pointer) const
    {
        const auto *address = static_cast<const char *>(pointer);
        const auto next = by_end_.upper_bound(address);
        if (next == by_end_.end() || next->second.base > address) {
            return std::nullopt;
        }
        return next->second;
    }

private:
    std::map<const char *, vmm_range> by_end_;
};

struct vmm_state {
    /// Held across the real calls too, as ROCm 7 holds its memory lock. Memory
    /// hooks may call back in.
    std::recursive_mutex mutex;
    range_set reservations;
    range_set mappings;
    /// With the GPU that backs each, unless that is hidden.
    std::map<uint64_t, hsa_agent_t> imported_handles;
};

class locked_state {
public:
    vmm_state *operator->() const { return &state_; }

private:
    vmm_state &state_ = per_process<vmm_state>();
    std::lock_guard<std::recursive_mutex> lock_{state_.mutex};
};

bool patched()
{
    return hardware().model == runtime_model::rocm7_patched;
}

template <typename item>
hsa_status_t append_to(item found, void *list)
{
    static_cast<std::vector<item> *>(list)->push_back(found);
    return HSA_STATUS_SUCCESS;
}

std::vector<hsa_agent_t> all_agents()
{
    std::vector<hsa_agent_t> agents;
    real_core.hsa_iterate_agents_fn(append_to<hsa_agent_t>, &agents);
    return agents;
}

hsa_agent_t owner_of(vmm_handle handle)
{
    hsa_amd_memory_pool_t pool{};
    hsa_amd_memory_type_t type{};
    real.hsa_amd_vmem_get_alloc_properties_from_handle_fn(handle, &pool, &type);
    for (const hsa_agent_t agent : all_agents()) {
        std::vector<hsa_amd_memory_pool_t> pools;
        real.hsa_amd_agent_iterate_memory_pools_fn(
            agent, append_to<hsa_amd_memory_pool_t>, &pools);
        if (std::any_of(pools.begin(), pools.end(), [&](auto candidate) {
                return candidate.handle == pool.handle;
            })) {
            return agent;
        }
    }
    return {};
}

hsa_agent_t owner_of_dmabuf(int fd)
{
    buffer_key key{};
    buffer_store(this_machine()).identify(fd, key);
    for (const hsa_agent_t agent : all_agents()) {
        uint32_t node = 0;
        real_core.hsa_agent_get_info_fn(
            agent,
            static_cast<hsa_agent_info_t>(HSA_AMD_AGENT_INFO_DRIVER_NODE_ID),
            &node);
        if (node == hardware().cpus + key.agent) {
            return agent;
        }
    }
    return {};
}

/// Serves hsa_amd_vmem_address_reserve and its variant with an alignment.
template <auto entry, typename... others>
hsa_status_t reserve(void **address, size_t size, others... rest)
{
    const locked_state state;
    const hsa_status_t status = (real.*entry)(address, size, rest...);
    if (status == HSA_STATUS_SUCCESS) {
        state->reservations.add({static_cast<char *>(*address), size});
    }
    return status;
}

hsa_status_t free_address(void *address, size_t size)
{
    const locked_state state;
    const hsa_status_t status =
        real.hsa_amd_vmem_address_free_fn(address, size);
    if (status == HSA_STATUS_SUCCESS) {
        state->reservations.remove(address, size);
    }
    return status;
}

hsa_status_t create_handle(hsa_amd_memory_pool_t pool, size_t size,
                           hsa_amd_memory_type_t type, uint64_t flags,
                           vmm_handle *handle)
{
    const locked_state state;
    const hsa_status_t status =
        real.hsa_amd_vmem_handle_create_fn(pool, size, type, flags, handle);
    if (status == HSA_STATUS_SUCCESS) {
        // An import that has been released may have had this value.
        state->imported_handles.erase(handle->handle);
    }
    return status;
}

hsa_status_t import_handle(int fd, vmm_handle *handle)
{
    const locked_state state;
    const hsa_status_t status =
        real.hsa_amd_vmem_import_shareable_handle_fn(fd, handle);
    if (status == HSA_STATUS_SUCCESS) {
        state->imported_handles[handle->handle] = owner_of_dmabuf(fd);
    }
    return status;
}

hsa_status_t export_handle(int *fd, vmm_handle handle, uint64_t flags)
{
    const locked_state state;
    if (state->imported_handles.count(handle.handle) != 0) {
        return HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS;
    }
    return real.hsa_amd_vmem_export_shareable_handle_fn(fd, handle, flags);
}

hsa_status_t get_properties(vmm_handle handle, hsa_amd_memory_pool_t *pool,
                            hsa_amd_memory_type_t *type)
{
    const locked_state state;
    const hsa_status_t status =
        real.hsa_amd_vmem_get_alloc_properties_from_handle_fn(handle, pool,
                                                              type);
    if (status == HSA_STATUS_SUCCESS &&
        state->imported_handles.count(handle.handle) != 0) {
        *pool = {};
    }
    return status;
}

hsa_status_t map(void *address, size_t size, size_t offset, vmm_handle handle,
                 uint64_t flags)
{
    const locked_state state;
    const hsa_status_t status =
        real.hsa_amd_vmem_map_fn(address, size, offset, handle, flags);
    if (status == HSA_STATUS_SUCCESS) {
        const bool imported = state->imported_handles.count(handle.handle) != 0;
        const hsa_agent_t owner = imported
                                      ? state->imported_handles[handle.handle]
                                      : owner_of(handle);
        state->mappings.add(
            {static_cast<char *>(address), size, handle, owner, imported});
    }
    return status;
}

hsa_status_t unmap(void *address, size_t size)
{
    const locked_state state;
    const hsa_status_t status = real.hsa_amd_vmem_unmap_fn(address, size);
    if (status == HSA_STATUS_SUCCESS) {
        state->mappings.remove(address, size);
    }
    return status;
}

hsa_status_t retain(vmm_handle *handle, void *address)
{
    const locked_state state;
    const auto mapped = state->mappings.find(address);
    return real.hsa_amd_vmem_retain_alloc_handle_fn(
        handle, patched() && mapped.has_value() ? mapped->base : address);
}

hsa_status_t export_dmabuf(const void *pointer, size_t size, int *fd,
                           uint64_t *offset)
{
    const locked_state state;
    const auto mapped = state->mappings.find(pointer);
    if (!mapped.has_value() || size == 0 || fd == nullptr ||
        offset == nullptr) {
        return real.hsa_amd_portable_export_dmabuf_fn(pointer, size, fd,
                                                      offset);
    }
    const size_t distance = static_cast<const char *>(pointer) - mapped->base;
    if (mapped->imported || size > mapped->size - distance) {
        return HSA_STATUS_ERROR_INVALID_ALLOCATION;
    }
    *offset = distance;
    return real.hsa_amd_vmem_export_shareable_handle_fn(fd, mapped->handle, 0);
}

std::vector<hsa_agent_t> agents_with_access(const vmm_range &range)
{
    std::vector<hsa_agent_t> result;
    for (const hsa_agent_t agent : all_agents()) {
        hsa_access_permission_t permission = HSA_ACCESS_PERMISSION_NONE;
        real.hsa_amd_vmem_get_access_fn(range.base + 1, &permission, agent);
        if (permission != HSA_ACCESS_PERMISSION_NONE) {
            result.push_back(agent);
        }
    }
    return result;
}

bool is_import(const void *pointer)
{
    const auto mapped = locked_state()->mappings.find(pointer);
    return mapped.has_value() && mapped->imported;
}

/// Runtime::VMemoryPtrInfo() asks an imported handle's null region for its
/// owner.
void crash_if_import(const void *pointer)
{
    if (!patched() && is_import(pointer)) {
        fputs("rocm-dmabuf-sim: ROCr 1.21 crashes when it queries an imported "
              "VMM mapping\n",
              stderr);
        raise(SIGSEGV);
    }
}

/// Runtime::CopyMemory() queries both ends unless it is given two agents.
hsa_status_t async_copy(void *to, hsa_agent_t to_agent, const void *from,
                        hsa_agent_t from_agent, size_t size, uint32_t count,
                        const hsa_signal_t *awaited, hsa_signal_t done)
{
    if (to_agent.handle == from_agent.handle && size != 0 &&
        (is_import(to) || is_import(from))) {
        crash_if_import(to);
        crash_if_import(from);
        // The runtime underneath may lack the patches.
        return real.hsa_amd_memory_async_copy_on_engine_fn(
            to, to_agent, from, from_agent, size, count, awaited, done,
            HSA_AMD_SDMA_ENGINE_0, false);
    }
    return real.hsa_amd_memory_async_copy_fn(to, to_agent, from, from_agent,
                                             size, count, awaited, done);
}

hsa_status_t blocking_copy(void *to, const void *from, size_t size)
{
    if (size != 0) {
        crash_if_import(to);
        crash_if_import(from);
    }
    return real_core.hsa_memory_copy_fn(to, from, size);
}

hsa_status_t pointer_info(const void *pointer, hsa_amd_pointer_info_t *info,
                          void *(*allocate)(size_t), uint32_t *agent_count,
                          hsa_agent_t **agents)
{
    crash_if_import(pointer);
    const locked_state state;
    const auto mapped = state->mappings.find(pointer);
    const auto range =
        mapped.has_value() ? mapped : state->reservations.find(pointer);
    if (!range.has_value() || info == nullptr || info->size == 0) {
        return real.hsa_amd_pointer_info_fn(pointer, info, allocate,
                                            agent_count, agents);
    }

    hsa_amd_pointer_info_t answer{};
    answer.size = std::min<size_t>(info->size, sizeof(answer));
    answer.type = static_cast<hsa_amd_pointer_type_t>(
        mapped.has_value() ? vmm_pointer_type : reserved_pointer_type);
    answer.sizeInBytes = range->size;
    answer.agentOwner = range->owner;
    answer.hostBaseAddress = range->base;
    if (mapped.has_value()) {
        answer.agentBaseAddress =
            patched() ? range->base : const_cast<void *>(pointer);
        answer.hostBaseAddress = answer.agentBaseAddress;
    }
    memcpy(info, &answer, answer.size);

    if (allocate != nullptr && agent_count != nullptr && agents != nullptr) {
        const auto allowed = mapped.has_value() ? agents_with_access(*mapped)
                                                : std::vector<hsa_agent_t>();
        *agent_count = allowed.size();
        *agents = static_cast<hsa_agent_t *>(
            allocate(allowed.size() * sizeof(hsa_agent_t)));
        if (*agents == nullptr && !allowed.empty()) {
            return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
        }
        std::copy(allowed.begin(), allowed.end(), *agents);
    }
    return HSA_STATUS_SUCCESS;
}

// ROCr 6.1 lacks the function, both in its header and in its table.
template <typename table_type>
auto model_aligned_reserve(table_type &table, int)
    -> decltype(void(table.hsa_amd_vmem_address_reserve_align_fn))
{
    constexpr auto entry = &table_type::hsa_amd_vmem_address_reserve_align_fn;
    if (real.*entry != nullptr) {
        table.*entry = reserve<entry>;
    }
}

template <typename table_type>
void model_aligned_reserve(table_type &, ...)
{
}

/// The minor id is the table's size. An older runtime's table is shorter.
template <typename table_type>
void copy_table(table_type &copy, const table_type &table)
{
    memcpy(&copy, &table,
           std::min<size_t>(table.version.minor_id, sizeof(copy)));
}

} // namespace

void install_rocm7_model(HsaApiTable &table)
{
    AmdExtTable &modelled = *table.amd_ext_;
    copy_table(real_core, *table.core_);
    copy_table(real, modelled);
    {
        // hsa_shut_down() has ended whatever an earlier hsa_init() began.
        const locked_state state;
        state->reservations = {};
        state->mappings = {};
        state->imported_handles.clear();
    }

    // ROCr lists the CPUs first.
    install_batch_copy(table, all_agents().front());
    table.core_->hsa_memory_copy_fn = blocking_copy;
    modelled.hsa_amd_memory_async_copy_fn = async_copy;
    modelled.hsa_amd_pointer_info_fn = pointer_info;
    modelled.hsa_amd_vmem_address_reserve_fn =
        reserve<&AmdExtTable::hsa_amd_vmem_address_reserve_fn>;
    model_aligned_reserve(modelled, 0);
    modelled.hsa_amd_vmem_address_free_fn = free_address;
    modelled.hsa_amd_vmem_handle_create_fn = create_handle;
    modelled.hsa_amd_vmem_import_shareable_handle_fn = import_handle;
    modelled.hsa_amd_vmem_export_shareable_handle_fn = export_handle;
    modelled.hsa_amd_vmem_get_alloc_properties_from_handle_fn = get_properties;
    modelled.hsa_amd_vmem_map_fn = map;
    modelled.hsa_amd_vmem_unmap_fn = unmap;
    modelled.hsa_amd_vmem_retain_alloc_handle_fn = retain;
    if (patched()) {
        modelled.hsa_amd_portable_export_dmabuf_fn = export_dmabuf;
    }
}

} // namespace rocm_dmabuf::sim
