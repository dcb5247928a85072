// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/loan.h"

namespace rocm_dmabuf::test {

loan swap_vmm_handles(rank &self, int peer, size_t size, int gpu)
{
    auto lent = std::make_unique<vmm_memory>(size, 1, gpu);
    self.send_fd(peer, lent->export_handle(0).get());
    auto own = vmm_memory::reserve(size);
    own->map_imported(0, size, self.receive_fd(peer).get());
    return {std::move(lent), std::move(own)};
}

loan swap_ipc_handles(rank &self, int peer, size_t size, int gpu)
{
    auto lent = std::make_unique<pool_memory>(size, gpu);
    hsa_amd_ipc_memory_t handle{};
    if (hsa_amd_ipc_memory_create(lent->at(), size, &handle) !=
        HSA_STATUS_SUCCESS) {
        skip_job("this driver has no HSA IPC");
    }
    self.send_value(peer, handle);
    return {std::move(lent),
            std::make_unique<attached_memory>(
                self.receive_value<hsa_amd_ipc_memory_t>(peer), size, 0)};
}

loan swap_dmabufs(rank &self, int peer, size_t size, int gpu)
{
    auto lent = std::make_unique<pool_memory>(size, gpu);
    int fd = -1;
    uint64_t offset = 0;
    require(hsa_amd_portable_export_dmabuf(lent->at(), size, &fd, &offset),
            "export");
    self.send_fd(peer, unique_fd(fd).get());
    return {std::move(lent),
            std::make_unique<attached_memory>(self.receive_fd(peer).get(), 0)};
}

} // namespace rocm_dmabuf::test
