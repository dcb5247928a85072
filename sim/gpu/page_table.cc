// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/page_table.h"

#include <algorithm>

namespace rocm_dmabuf::sim {

bool page_table::map(const gpu_mapping &entry)
{
    if (const gpu_mapping *present = find(entry.address, entry.size);
        present != nullptr) {
        // KFD lets a buffer be mapped again where it already is.
        return entry.through_kfd && present->handle == entry.handle;
    }
    by_end_.emplace(entry.address + entry.size, entry);
    return true;
}

bool page_table::unmap(uint64_t address, uint64_t handle)
{
    const gpu_mapping *present = find(address);
    if (present == nullptr || present->address != address ||
        present->handle != handle) {
        return false;
    }
    by_end_.erase(address + present->size);
    return true;
}

const gpu_mapping *page_table::find(uint64_t address, uint64_t size) const
{
    const auto next = by_end_.upper_bound(address);
    if (next == by_end_.end() || next->second.address >= address + size) {
        return nullptr;
    }
    return &next->second;
}

void page_table::share(uint64_t start, uint64_t end)
{
    auto next = shared_start_by_end_.lower_bound(start);
    while (next != shared_start_by_end_.end() && next->second <= end) {
        start = std::min(start, next->second);
        end = std::max(end, next->first);
        next = shared_start_by_end_.erase(next);
    }
    shared_start_by_end_.emplace(end, start);
}

uint64_t page_table::shared_bytes(uint64_t address) const
{
    const auto next = shared_start_by_end_.upper_bound(address);
    if (next == shared_start_by_end_.end() || next->second > address) {
        return 0;
    }
    return next->first - address;
}

} // namespace rocm_dmabuf::sim
