// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/test_buffer.h"

#include "rocm/copy/submitter.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <stdexcept>

namespace rocm_dmabuf::info {

namespace {

// The message lies inside its allocation, so a wrong dma-buf offset shows.
constexpr size_t margin = 4096 + 72;
constexpr size_t buffer_size = margin + message_size + margin;
static_assert(buffer_size % sizeof(uint32_t) == 0);
constexpr size_t half = buffer_size / 2;
constexpr size_t handle_size = 2 << 20;

std::vector<unsigned char> noise(unsigned seed)
{
    std::mt19937 next(seed);
    std::vector<unsigned char> data(buffer_size);
    for (size_t at = 0; at < buffer_size; at += sizeof(uint32_t)) {
        const auto word = static_cast<uint32_t>(next());
        std::memcpy(&data[at], &word, sizeof(word));
    }
    return data;
}

} // namespace

test_buffer::test_buffer(const rocm::runtime &rocr, const rocm::gpu &gpu,
                         kind which)
    : rocr_(rocr), gpu_(gpu),
      pooled_(which == pool ? rocm::allocate(rocr.hsa, gpu.pool, buffer_size)
                            : rocm::pool_buffer()),
      start_(which == pool ? static_cast<char *>(pooled_.get())
                           : map_two_handles() + handle_size - half)
{
}

char *test_buffer::map_two_handles() const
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

void *test_buffer::message() const
{
    return start_ + margin;
}

void test_buffer::fill(unsigned seed) const
{
    bytes data = noise(seed);
    copy(data, true);
}

void test_buffer::verify(unsigned sent, unsigned own) const
{
    bytes expected = noise(own);
    std::copy_n(noise(sent).begin() + margin, message_size,
                expected.begin() + margin);
    bytes arrived(buffer_size);
    copy(arrived, false);
    if (arrived != expected) {
        const auto wrong =
            std::mismatch(arrived.begin(), arrived.end(), expected.begin());
        const ptrdiff_t offset =
            wrong.first - arrived.begin() - ptrdiff_t{margin};
        throw std::runtime_error("wrong data at offset " +
                                 std::to_string(offset));
    }
}

// In halves, since ROCr does not copy across the end of a handle.
void test_buffer::copy(bytes &data, bool to_gpu) const
{
    const rocm::api &hsa = rocr_.hsa;
    const auto pinned = rocm::allocate(hsa, rocr_.host_pool, buffer_size);
    auto *const host = static_cast<char *>(pinned.get());
    hsa.check(hsa.hsa_amd_agents_allow_access(1, &gpu_.agent, nullptr, host),
              "cannot open host memory to the GPU");
    std::memcpy(host, data.data(), buffer_size);
    const rocm::unique_signal done = rocm::create_signal(hsa);
    for (const size_t offset : {size_t{0}, half}) {
        std::pair to{start_ + offset, gpu_.agent};
        std::pair from{host + offset, rocr_.cpu};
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
    std::memcpy(data.data(), host, buffer_size);
}

} // namespace rocm_dmabuf::info
