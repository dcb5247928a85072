// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "path/gpu_runtime.h"

#include "rocm/handles.h"
#include "util/error.h"
#include "util/unique_fd.h"

#include <algorithm>
#include <map>

namespace rocm_dmabuf::path {

namespace {

// With any flag, ROCr neither carves the buffer from a block that the
// application has memory in, nor keeps it for the application afterwards.
rocm::pool_buffer allocate_alone(const rocm::api &hsa, const rocm::gpu &owner,
                                 size_t size)
{
    return rocm::allocate(hsa, owner.pool, size, HSA_AMD_MEMORY_POOL_PCIE_FLAG);
}

} // namespace

gpu_runtime runtime_of(const rocm::runtime &rocr)
{
    gpu_runtime runtime;
    runtime.exports_dmabuf = rocr.exports_dmabuf;
    // One partition stands for its GPU.
    std::map<std::string, const rocm::gpu *> by_address;
    for (const rocm::gpu &each : rocr.gpus) {
        if (each.apu || !by_address.emplace(each.pci.name(), &each).second) {
            continue;
        }
        runtime.discrete_gpus.push_back(each.pci.name());
        if (runtime.vram_bytes == 0 || each.vram_bytes < runtime.vram_bytes) {
            runtime.vram_bytes = each.vram_bytes;
        }
    }
    runtime.only_apus = by_address.empty();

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
    runtime.with_scratch_dmabuf = [&hsa = rocr.hsa,
                                   by_address](const std::string &gpu,
                                               size_t size, const auto &use) {
        const rocm::pool_buffer scratch =
            allocate_alone(hsa, *by_address.at(gpu), size);
        int fd = -1;
        uint64_t offset = 0;
        hsa.check(hsa.hsa_amd_portable_export_dmabuf(scratch.get(), size, &fd,
                                                     &offset),
                  "cannot export a scratch buffer");
        const unique_fd dmabuf(fd);
        use(fd, std::max<off_t>(lseek(fd, 0, SEEK_END), size));
    };
    return runtime;
}

} // namespace rocm_dmabuf::path
