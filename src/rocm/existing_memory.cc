// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/existing_memory.h"

#include "rocm/classify.h"
#include "rocm/spare_descriptors.h"
#include "util/error.h"

#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <fstream>

namespace rocm_dmabuf::rocm {
namespace {

struct area {
    uintptr_t start;
    uintptr_t end;
    bool inaccessible;
    bool from_driver;
};

std::vector<area> read_unnamed_and_driver_areas()
{
    std::ifstream maps("/proc/self/maps");
    if (!maps) {
        throw errno_error("cannot read /proc/self/maps");
    }
    std::vector<area> areas;
    for (std::string line; std::getline(maps, line);) {
        char *rest = nullptr;
        area next{};
        next.start = std::strtoull(line.c_str(), &rest, 16);
        next.end = std::strtoull(rest + 1, &rest, 16);
        next.inaccessible = std::strncmp(rest, " ---", 4) == 0;
        const char *path = std::strchr(rest, '/');
        next.from_driver =
            path != nullptr && (std::strncmp(path, "/dev/dri/", 9) == 0 ||
                                std::strncmp(path, "/dmabuf", 7) == 0);
        if (path == nullptr || next.from_driver) {
            areas.push_back(next);
        }
    }
    return areas;
}

// ROCr 6.1 and 6.3 back a VMM reservation with ordinary, writable pages, so
// only ROCr can tell it from the heap. The kernel merges such areas with
// ROCr's pinned host memory, which is therefore stepped over.
// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/runtime.cpp#L2964
bool known_to_rocr(const runtime &rocm, const area &candidate)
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

bool may_be_gpu_memory(const runtime &rocm, const area &candidate)
{
    if (candidate.from_driver ||
        (candidate.inaccessible && rocm.started_earlier)) {
        return true;
    }
    try {
        return known_to_rocr(rocm, candidate);
    } catch (const error &) {
        return true;
    }
}

} // namespace

void report_existing_memory(
    const tracker &memory,
    const std::function<void(uintptr_t base, size_t size)> &report)
{
    for (const allocation &known : memory.all()) {
        if (known.on_gpu()) {
            report(known.base, known.size);
        }
    }
    for (const area &candidate :
         spare_descriptors::cover(read_unnamed_and_driver_areas)) {
        if (may_be_gpu_memory(memory.rocm(), candidate)) {
            report(candidate.start, candidate.end - candidate.start);
        }
    }
}

} // namespace rocm_dmabuf::rocm
