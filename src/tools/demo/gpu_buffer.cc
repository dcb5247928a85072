// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/demo/gpu_buffer.h"

#include <hsa/hsa_ext_amd.h>

#include <stdexcept>

namespace rocm_dmabuf::demo {
namespace {

void check(hsa_status_t status, const std::string &call)
{
    if (status != HSA_STATUS_SUCCESS) {
        const char *text = "unknown error";
        hsa_status_string(status, &text);
        throw std::runtime_error(call + ": " + text);
    }
}

template <typename item>
hsa_status_t collect(item found, void *list)
{
    static_cast<std::vector<item> *>(list)->push_back(found);
    return HSA_STATUS_SUCCESS;
}

std::vector<hsa_agent_t> find_gpus()
{
    std::vector<hsa_agent_t> agents;
    std::vector<hsa_agent_t> gpus;
    if (hsa_init() == HSA_STATUS_SUCCESS) {
        check(hsa_iterate_agents(collect<hsa_agent_t>, &agents),
              "hsa_iterate_agents");
    }
    for (const hsa_agent_t agent : agents) {
        hsa_device_type_t type{};
        hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
        if (type == HSA_DEVICE_TYPE_GPU) {
            gpus.push_back(agent);
        }
    }
    if (gpus.empty()) {
        throw std::runtime_error("ROCr finds no GPU. Without one, run this "
                                 "program under rocm-dmabuf-sim");
    }
    return gpus;
}

hsa_amd_memory_pool_t find_vram(hsa_agent_t gpu)
{
    std::vector<hsa_amd_memory_pool_t> pools;
    check(hsa_amd_agent_iterate_memory_pools(
              gpu, collect<hsa_amd_memory_pool_t>, &pools),
          "hsa_amd_agent_iterate_memory_pools");
    for (const hsa_amd_memory_pool_t pool : pools) {
        uint32_t flags = 0;
        hsa_amd_memory_pool_get_info(
            pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags);
        if ((flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED) != 0) {
            return pool;
        }
    }
    throw std::runtime_error("the GPU has no coarse-grained memory pool");
}

} // namespace

gpu_buffer::gpu_buffer(unsigned gpu, const std::vector<uint64_t> &contents)
    : size_(contents.size() * sizeof(uint64_t))
{
    const std::vector<hsa_agent_t> gpus = find_gpus();
    gpu %= gpus.size();
    char architecture[64] = "";
    hsa_agent_get_info(gpus[gpu], HSA_AGENT_INFO_NAME, architecture);
    gpu_name_ = "GPU " + std::to_string(gpu) + " (" + architecture + ")";

    check(hsa_amd_memory_pool_allocate(find_vram(gpus[gpu]), size_, 0, &data_),
          "hsa_amd_memory_pool_allocate");
    check(hsa_memory_copy(data_, contents.data(), size_), "hsa_memory_copy");
}

gpu_buffer::~gpu_buffer()
{
    hsa_amd_memory_pool_free(data_);
    hsa_shut_down();
}

std::vector<uint64_t> gpu_buffer::contents() const
{
    std::vector<uint64_t> words(size_ / sizeof(uint64_t));
    check(hsa_memory_copy(words.data(), data_, size_), "hsa_memory_copy");
    return words;
}

} // namespace rocm_dmabuf::demo
