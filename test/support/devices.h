// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The agents and pools of the application's ROCr.

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <vector>

namespace rocm_dmabuf::test {

struct device {
    hsa_agent_t agent;
    hsa_amd_memory_pool_t pool;
};

void require(hsa_status_t status, const char *what);

/// These start ROCr on first use.
const device &cpu_device();
const std::vector<device> &gpu_devices();
int gpu_count();
hsa_agent_t gpu_agent(int gpu);
hsa_amd_memory_pool_t gpu_pool(int gpu);

char *allocate(hsa_amd_memory_pool_t pool, size_t size);

} // namespace rocm_dmabuf::test
