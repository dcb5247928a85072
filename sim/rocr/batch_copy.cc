// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/rocr/batch_copy.h"

#include "sim/gpu/copy_lists.h"
#include "sim/process/faults.h"
#include "sim/process/process.h"
#include "sim/rocr/api_table.h"

#include <algorithm>
#include <cstdlib>

namespace rocm_dmabuf::sim {
namespace {

constexpr uint16_t interface_minor_version = 29;

decltype(&hsa_system_get_info) real_system_info;
decltype(&hsa_agent_get_info) real_agent_info;
decltype(&hsa_signal_add_relaxed) real_signal_add;
decltype(&hsa_amd_memory_async_copy) real_copy;
hsa_agent_t host;

std::string_view setting(const char *name)
{
    const char *value = std::getenv(name);
    return value != nullptr ? value : "";
}

hsa_status_t system_info(hsa_system_info_t attribute, void *value)
{
    const hsa_status_t status = real_system_info(attribute, value);
    if (status == HSA_STATUS_SUCCESS &&
        attribute == HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR) {
        *static_cast<uint16_t *>(value) = interface_minor_version;
    }
    return status;
}

bool is_gpu(hsa_agent_t agent)
{
    hsa_device_type_t type = HSA_DEVICE_TYPE_CPU;
    real_agent_info(agent, HSA_AGENT_INFO_DEVICE, &type);
    return type == HSA_DEVICE_TYPE_GPU;
}

/// As hsa_amd_memory_async_batch_copy() checks it.
hsa_status_t validate(const copy_list &list)
{
    if (list.version != copy_list().version || list.done.handle == 0 ||
        list.from == nullptr) {
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
    if (list.type != copy_list().type || list.count == 0 ||
        list.zeros != copy_list().zeros) {
        fatal("of %s, only lists of plain copies are modelled",
              batch_copy_name);
    }
    if (list.to == nullptr || list.to_agents == nullptr ||
        list.lengths == nullptr) {
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
    for (size_t i = 0; i < list.count; ++i) {
        if (list.from[i] == nullptr || list.to[i] == nullptr ||
            list.lengths[i] == 0) {
            return HSA_STATUS_ERROR_INVALID_ARGUMENT;
        }
        if (!is_gpu(list.from_agent) && !is_gpu(list.to_agents[i])) {
            return HSA_STATUS_ERROR_INVALID_AGENT;
        }
    }
    return HSA_STATUS_SUCCESS;
}

/// GpuAgent::DmaCopyMulti() makes one submission only of such copies.
bool goes_back_to_back(const linear_copy &copy)
{
    const std::string_view forced = setting("HSA_SDMA_LINEAR_B2B");
    return forced == "1" ||
           (forced != "0" && copy.size >= 16 << 10 && copy.size <= 256 << 10);
}

hsa_status_t run_list(const copy_list &list, uint32_t awaited_count,
                      const hsa_signal_t *awaited)
{
    const hsa_agent_t runner =
        is_gpu(list.from_agent) ? list.from_agent : list.to_agents[0];
    const auto submit = [&](std::vector<linear_copy> copies) {
        void *name = per_process<copy_lists>().add(std::move(copies));
        return real_copy(name, runner, name, host, 1, awaited_count, awaited,
                         list.done);
    };
    std::vector<linear_copy> copies;
    copies.reserve(list.count);
    for (size_t i = 0; i < list.count; ++i) {
        copies.push_back({reinterpret_cast<uintptr_t>(list.to[i]),
                          reinterpret_cast<uintptr_t>(list.from[i]),
                          list.lengths[i]});
    }
    if (std::all_of(copies.begin(), copies.end(), goes_back_to_back)) {
        return submit(std::move(copies));
    }
    // GpuAgent::DmaCopyFanOutOp()
    real_signal_add(list.done, list.count - 1);
    for (const linear_copy &each : copies) {
        if (const hsa_status_t status = submit({each})) {
            return status;
        }
    }
    return HSA_STATUS_SUCCESS;
}

} // namespace

void install_batch_copy(HsaApiTable &table, hsa_agent_t cpu)
{
    real_system_info =
        std::exchange(table.core_->hsa_system_get_info_fn, system_info);
    real_agent_info = table.core_->hsa_agent_get_info_fn;
    real_signal_add = table.core_->hsa_signal_add_relaxed_fn;
    real_copy = table.amd_ext_->hsa_amd_memory_async_copy_fn;
    host = cpu;
}

hsa_status_t batch_copy(const copy_list *lists, uint32_t count,
                        uint32_t awaited_count, const hsa_signal_t *awaited)
{
    if (const int error = enter_function(batch_copy_name)) {
        return status_for(error);
    }
    if (lists == nullptr || count == 0 ||
        (awaited_count == 0) != (awaited == nullptr)) {
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
    hsa_status_t status = HSA_STATUS_SUCCESS;
    for (uint32_t i = 0; i < count && status == HSA_STATUS_SUCCESS; ++i) {
        status = validate(lists[i]);
    }
    // Its fan-out needs a copy engine, and has no kernel to fall back on.
    if (setting("HSA_ENABLE_SDMA") == "0") {
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
    for (uint32_t i = 0; i < count && status == HSA_STATUS_SUCCESS; ++i) {
        status = run_list(lists[i], awaited_count, awaited);
    }
    return status;
}

} // namespace rocm_dmabuf::sim
