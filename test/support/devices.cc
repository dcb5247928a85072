// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/devices.h"

#include "support/rank.h"

#include <cstdint>
#include <utility>

namespace rocm_dmabuf::test {
namespace {

hsa_amd_memory_pool_t find_pool(hsa_agent_t agent, uint32_t flag)
{
    std::pair<uint32_t, hsa_amd_memory_pool_t> search{flag, {}};
    hsa_amd_agent_iterate_memory_pools(
        agent,
        [](hsa_amd_memory_pool_t pool, void *data) {
            auto &[wanted, found] = *static_cast<decltype(search) *>(data);
            uint32_t flags = 0;
            hsa_amd_memory_pool_get_info(
                pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags);
            found = pool;
            return (flags & wanted) != 0 ? HSA_STATUS_INFO_BREAK
                                         : HSA_STATUS_SUCCESS;
        },
        &search);
    return search.second;
}

struct runtime {
    runtime()
    {
        require(hsa_init(), "hsa_init");
        hsa_iterate_agents(
            [](hsa_agent_t agent, void *data) {
                auto &self = *static_cast<runtime *>(data);
                hsa_device_type_t type{};
                hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
                if (type == HSA_DEVICE_TYPE_GPU) {
                    self.gpus.push_back(
                        {agent, find_pool(agent, coarse_grained)});
                } else if (self.cpu.agent.handle == 0) {
                    self.cpu = {agent, find_pool(agent, fine_grained)};
                }
                return HSA_STATUS_SUCCESS;
            },
            this);
    }

    static constexpr uint32_t coarse_grained =
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
    static constexpr uint32_t fine_grained =
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
    device cpu{};
    std::vector<device> gpus;
};

const runtime &rocr()
{
    static const auto *const instance = new runtime;
    return *instance;
}

} // namespace

const device &cpu_device()
{
    return rocr().cpu;
}

const std::vector<device> &gpu_devices()
{
    return rocr().gpus;
}

void require(hsa_status_t status, const char *what)
{
    if (status != HSA_STATUS_SUCCESS) {
        give_up(std::string(what) + ": HSA status " + std::to_string(status));
    }
}

int gpu_count()
{
    return static_cast<int>(rocr().gpus.size());
}

hsa_agent_t gpu_agent(int gpu)
{
    if (gpu >= gpu_count()) {
        skip_job("needs " + std::to_string(gpu + 1) + " GPUs");
    }
    return rocr().gpus[gpu].agent;
}

hsa_amd_memory_pool_t gpu_pool(int gpu)
{
    gpu_agent(gpu);
    return rocr().gpus[gpu].pool;
}

char *allocate(hsa_amd_memory_pool_t pool, size_t size)
{
    void *address = nullptr;
    require(hsa_amd_memory_pool_allocate(pool, size, 0, &address), "allocate");
    return static_cast<char *>(address);
}

} // namespace rocm_dmabuf::test
