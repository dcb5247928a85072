// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/peer_memory.h"

#include "sim/gpu/engines.h"
#include "sim/gpu/nodes.h"
#include "sim/gpu/proc_maps.h"

namespace rocm_dmabuf::sim {
namespace {

std::optional<gpu_mapping> find_buffer(uint64_t address, uint64_t size)
{
    const engines::pause paused;
    for (const page_table &table : paused.tables()) {
        const gpu_mapping *entry = table.find(address, size);
        if (entry != nullptr && !entry->memory->user_pages()) {
            return *entry;
        }
    }
    return std::nullopt;
}

/// The client looks addresses up in KFD. ROCm 7 makes VMM memory visible there,
/// but only in the process that created it.
bool known_to_client(const gpu_mapping &entry)
{
    return entry.through_kfd || (hardware().model != runtime_model::none &&
                                 entry.memory->created_here());
}

} // namespace

address_range classify_range(uint64_t address, uint64_t size)
{
    using kind = address_range::kind;
    const auto entry = kfd_opened() ? find_buffer(address, size) : std::nullopt;
    if (!entry.has_value()) {
        return {kind::host};
    }
    if (!known_to_client(*entry)) {
        // Up to ROCr 6.3 a reservation is backed by host pages, and
        // registering it yields those.
        return {cpu_maps_buffer(address, size) ? kind::unpinnable : kind::host};
    }
    if (address < entry->address ||
        address + size > entry->address + entry->size) {
        return {kind::unpinnable};
    }
    return {kind::peer, entry->memory,
            entry->offset + (address - entry->address)};
}

} // namespace rocm_dmabuf::sim
