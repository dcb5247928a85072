// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/common/gpu_buffer.h"

#include "rocm/copy/submitter.h"

#include <cstring>
#include <stdexcept>

namespace rocm_dmabuf::tools {

namespace {

constexpr size_t handle_size = 2 << 20;

} // namespace

gpu_buffer::gpu_buffer(const rocm::runtime &rocr, const rocm::gpu &gpu,
                       size_t size, kind which)
    : rocr_(rocr), gpu_(gpu), size_(size),
      pooled_(which == pool ? rocm::allocate(rocr.hsa, gpu.pool, size)
                            : rocm::pool_buffer()),
      start_(which == pool ? static_cast<char *>(pooled_.get())
                           : map_two_handles() + handle_size - size / 2)
{
}

char *gpu_buffer::map_two_handles() const
{
    const rocm::api &hsa = rocr_.hsa;
    const char *const what = "cannot make VMM memory";
    void *reserved = nullptr;
    hsa.check(
        hsa.hsa_amd_vmem_address_reserve(&reserved, 2 * handle_size, 0, 0),
        what);
    auto *const base = static_cast<char *>(reserved);
    for (char *place : {base + handle_size, base}) {
        const hsa_amd_memory_access_desc_t access{HSA_ACCESS_PERMISSION_RW,
                                                  gpu_.agent};
        hsa_amd_vmem_alloc_handle_t handle{};
        hsa.check(hsa.hsa_amd_vmem_handle_create(
                      gpu_.pool, handle_size, MEMORY_TYPE_PINNED, 0, &handle),
                  what);
        hsa.check(hsa.hsa_amd_vmem_map(place, handle_size, 0, handle, 0), what);
        hsa.check(hsa.hsa_amd_vmem_set_access(place, handle_size, &access, 1),
                  what);
    }
    return base;
}

void gpu_buffer::write(const void *from) const
{
    const rocm::pool_buffer host = pin_host_memory();
    std::memcpy(host.get(), from, size_);
    copy(host.get(), true);
}

void gpu_buffer::read(void *to) const
{
    const rocm::pool_buffer host = pin_host_memory();
    copy(host.get(), false);
    std::memcpy(to, host.get(), size_);
}

rocm::pool_buffer gpu_buffer::pin_host_memory() const
{
    const rocm::api &hsa = rocr_.hsa;
    rocm::pool_buffer host = rocm::allocate(hsa, rocr_.host_pool, size_);
    hsa.check(
        hsa.hsa_amd_agents_allow_access(1, &gpu_.agent, nullptr, host.get()),
        "cannot open host memory to the GPU");
    return host;
}

// In halves, since ROCr does not copy across the end of a handle.
void gpu_buffer::copy(void *host, bool to_gpu) const
{
    const rocm::api &hsa = rocr_.hsa;
    const size_t half = size_ / 2;
    const rocm::unique_signal done = rocm::create_signal(hsa);
    for (const size_t offset : {size_t{0}, half}) {
        std::pair to{start_ + offset, gpu_.agent};
        std::pair from{static_cast<char *>(host) + offset, rocr_.cpu};
        if (!to_gpu) {
            std::swap(to, from);
        }
        hsa.hsa_signal_silent_store_screlease(done.get(), 1);
        hsa.check(hsa.hsa_amd_memory_async_copy(to.first, to.second, from.first,
                                                from.second, half, 0, nullptr,
                                                done.get()),
                  "cannot start a GPU copy");
        if (!rocm::wait_for_copy(hsa, done.get())) {
            throw std::runtime_error("a GPU copy failed");
        }
    }
}

} // namespace rocm_dmabuf::tools
