// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/runtime/visibility.h"

#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

namespace rocm_dmabuf::rocm {
namespace {

/// An entry is a number, or the start of one GPU's UUID.
std::optional<size_t> position_of(const std::string &entry,
                                  const std::vector<kfd_gpu> &gpus)
{
    char *end = nullptr;
    const auto number = static_cast<size_t>(strtol(entry.c_str(), &end, 0));
    if (!entry.empty() && *end == '\0') {
        return number < gpus.size() ? std::optional(number) : std::nullopt;
    }
    const auto matches = [&](const kfd_gpu &each) {
        return entry.size() > 4 &&
               strncasecmp(each.uuid.c_str(), entry.c_str(), entry.size()) == 0;
    };
    if (std::count_if(gpus.begin(), gpus.end(), matches) != 1) {
        return std::nullopt;
    }
    return std::find_if(gpus.begin(), gpus.end(), matches) - gpus.begin();
}

// The list ends at the first entry that is wrong or repeated.
// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/amd_filter_device.cpp#L160
std::vector<kfd_gpu> left_by(const char *mask, const std::vector<kfd_gpu> &gpus)
{
    if (mask == nullptr) {
        return gpus;
    }
    std::vector<kfd_gpu> left;
    std::vector<bool> is_taken(gpus.size());
    std::istringstream entries(mask);
    for (std::string entry; std::getline(entries >> std::ws, entry, ',');) {
        entry.erase(entry.find_last_not_of(" \t\r\n") + 1);
        const std::optional<size_t> position = position_of(entry, gpus);
        if (!position || is_taken[*position]) {
            break;
        }
        is_taken[*position] = true;
        left.push_back(gpus[*position]);
    }
    return left;
}

} // namespace

const char *hip_mask()
{
    const char *mask = std::getenv("HIP_VISIBLE_DEVICES");
    return mask != nullptr ? mask : std::getenv("CUDA_VISIBLE_DEVICES");
}

std::vector<kfd_gpu> visible_to_rocr(const std::vector<kfd_gpu> &usable)
{
    return left_by(std::getenv("ROCR_VISIBLE_DEVICES"), usable);
}

std::vector<kfd_gpu> visible_to_hip(const std::vector<kfd_gpu> &usable)
{
    return left_by(hip_mask(), visible_to_rocr(usable));
}

} // namespace rocm_dmabuf::rocm
