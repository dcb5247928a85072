// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "path/gpu_runtime.h"

#include "rocm/handles.h"
#include "rocm/scratch_buffer.h"
#include "rocm/topology.h"
#include "util/error.h"

#include <set>

namespace rocm_dmabuf::path {

gpu_runtime runtime_of(const rocm::runtime &rocr)
{
    gpu_runtime runtime;
    runtime.exports_dmabuf = rocr.exports_dmabuf;
    // One partition stands for its GPU.
    std::set<std::string> addresses;
    for (const rocm::gpu &each : rocr.gpus) {
        if (each.apu || !addresses.insert(each.pci.name()).second) {
            continue;
        }
        runtime.discrete_gpus.push_back(each.pci.name());
        if (runtime.vram_bytes == 0 || each.vram_bytes < runtime.vram_bytes) {
            runtime.vram_bytes = each.vram_bytes;
        }
    }
    runtime.only_apus = addresses.empty();

    runtime.with_trial_buffer = [&rocr](const auto &use) {
        constexpr size_t size = 4096;
        rocm::pool_buffer vram;
        try {
            vram = rocm::allocate(rocr.hsa, rocr.default_gpu().pool, size);
        } catch (const error &) {
            return false;
        }
        use(vram.get(), size);
        return true;
    };
    runtime.with_scratch = [nodes = std::make_shared<rocm::topology>()](
                               const std::string &gpu, size_t size,
                               const auto &use) {
        const rocm::scratch_buffer made(nodes->render_node(gpu), size);
        use({made.dmabuf(), made.node()});
    };
    return runtime;
}

} // namespace rocm_dmabuf::path
