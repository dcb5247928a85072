// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/existing_memory.h"

#include "rocm/memory/classify.h"
#include "rocm/memory/memory_areas.h"
#include "rocm/memory/reservation.h"
#include "rocm/runtime/spare_descriptors.h"
#include "util/error.h"

#include <cinttypes>
#include <cstdio>

namespace rocm_dmabuf::rocm {
namespace {

std::vector<memory_area> read_unnamed_and_driver_areas()
{
    std::vector<memory_area> areas;
    for_each_area([&](const memory_area &each) {
        if (each.backing != memory_area::other_file) {
            areas.push_back(each);
        }
        return true;
    });
    return areas;
}

// ROCr 6.1 and 6.3 back a VMM reservation with ordinary, writable pages, so
// only ROCr can tell it from the heap. The kernel merges such areas with
// ROCr's pinned host memory, which is therefore stepped over.
// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/runtime.cpp#L2964
bool known_to_rocr(const runtime &rocm, const memory_area &candidate)
{
    for (uintptr_t address = candidate.start; address < candidate.end;) {
        const auto info = info_outside_vmm(rocm, address);
        if (info && info->sizeInBytes == 0) {
            const auto last = info_outside_vmm(rocm, candidate.end - 1);
            return !last || last->sizeInBytes != 0;
        }
        if (!info || info->type != HSA_EXT_POINTER_TYPE_HSA ||
            !rocm.is_cpu(info->agentOwner)) {
            return true;
        }
        address = page_ceil(address + info->sizeInBytes);
    }
    return false;
}

bool may_be_gpu_memory(const runtime &rocm, const memory_area &candidate)
{
    if (candidate.backing == memory_area::gpu_driver ||
        (!candidate.accessible && rocm.started_earlier)) {
        return true;
    }
    try {
        return known_to_rocr(rocm, candidate);
    } catch (const error &) {
        return true;
    }
}

// Asking about each page of an empty reservation would take minutes. So pages
// are tried only near the start and after a mapping, and then every 2 MiB.
void hide_behind_mappings(tracker &memory, const memory_area &area)
{
    constexpr size_t stride = 2 << 20;
    uintptr_t last_found = area.start;
    for (uintptr_t next = area.start; next < area.end;) {
        const auto mapping = is_vmm_mapped(memory.rocm(), next)
                                 ? memory.find(next)
                                 : std::nullopt;
        if (mapping) {
            const uintptr_t start = std::max(mapping->base, area.start);
            next = last_found = std::min(mapping->end(), area.end);
            hide_host_pages(start, next - start);
        } else {
            next +=
                next - last_found < stride ? page_size : stride - next % stride;
        }
    }
}

} // namespace

void hide_host_pages_of_existing_mappings(tracker &memory)
{
    if (!memory.rocm().started_earlier) {
        return;
    }
    for (const memory_area &candidate :
         spare_descriptors::cover(read_unnamed_and_driver_areas)) {
        if (candidate.backing == memory_area::anonymous &&
            candidate.accessible && known_to_rocr(memory.rocm(), candidate)) {
            hide_behind_mappings(memory, candidate);
        }
    }
}

void report_existing_memory(
    const tracker &memory,
    const std::function<void(uintptr_t base, size_t size)> &report)
{
    for (const allocation &known : memory.all()) {
        if (known.on_gpu()) {
            report(known.base, known.size);
        }
    }
    for (const memory_area &candidate :
         spare_descriptors::cover(read_unnamed_and_driver_areas)) {
        if (may_be_gpu_memory(memory.rocm(), candidate)) {
            report(candidate.start, candidate.end - candidate.start);
        }
    }
}

} // namespace rocm_dmabuf::rocm
