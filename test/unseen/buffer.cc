// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "unseen/buffer.h"

#include "support/rank.h"

#include <dlfcn.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <sys/mman.h>

#include <cstdint>

#define ROCR(name) reinterpret_cast<decltype(&(name))>(dlsym(rocr(), #name))

namespace rocm_dmabuf::test::unseen {
namespace {

void require(hsa_status_t status, const char *what)
{
    if (status != HSA_STATUS_SUCCESS) {
        give_up(std::string(what) + ": HSA status " + std::to_string(status));
    }
}

void *rocr()
{
    // UCM's hook on dlopen hides this program's search path.
    static void *const library =
        dlopen((std::string(ROCM_LIBDIR "/") + rocr_name).c_str(), RTLD_NOW);
    if (library == nullptr) {
        give_up(dlerror());
    }
    return library;
}

template <typename Handle>
hsa_status_t collect(Handle found, void *list)
{
    static_cast<std::vector<Handle> *>(list)->push_back(found);
    return HSA_STATUS_SUCCESS;
}

hsa_amd_memory_pool_t pool_of(int gpu)
{
    std::vector<hsa_agent_t> agents;
    ROCR(hsa_iterate_agents)(collect<hsa_agent_t>, &agents);
    for (const hsa_agent_t agent : agents) {
        hsa_device_type_t type{};
        ROCR(hsa_agent_get_info)(agent, HSA_AGENT_INFO_DEVICE, &type);
        if (type == HSA_DEVICE_TYPE_GPU && gpu-- == 0) {
            std::vector<hsa_amd_memory_pool_t> pools;
            const auto iterate = ROCR(hsa_amd_agent_iterate_memory_pools);
            iterate(agent, collect<hsa_amd_memory_pool_t>, &pools);
            // A GPU's first pool is its coarse-grained VRAM.
            return pools.at(0);
        }
    }
    give_up("there is no such GPU");
}

char *allocate_on_gpu(size_t size, int gpu)
{
    start_rocr();
    void *made = nullptr;
    require(ROCR(hsa_amd_memory_pool_allocate)(pool_of(gpu), size, 0, &made),
            "allocating");
    return static_cast<char *>(made);
}

// UCX's caches take more or fewer steps to find an address, depending on what
// lies near it. So buffers have the same places in every run.
char *allocate_on_host(size_t size)
{
    static uintptr_t next = uintptr_t{1} << 44;
    void *made =
        mmap(reinterpret_cast<void *>(next), size, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (made == MAP_FAILED) {
        give_up("no memory for a buffer");
    }
    next += uintptr_t{1} << 30;
    return static_cast<char *>(made);
}

std::vector<uint64_t> pattern(size_t length, unsigned seed)
{
    std::vector<uint64_t> words((length + 7) / 8);
    uint64_t word = seed * 0xd6e8feb86659fd93;
    for (uint64_t &each : words) {
        each = word += 0x9e3779b97f4a7c15;
    }
    return words;
}

} // namespace

void start_rocr()
{
    static const hsa_status_t status = ROCR(hsa_init)();
    require(status, "hsa_init");
}

buffer::buffer(size_t size, std::optional<int> gpu)
    : data_(gpu ? allocate_on_gpu(size, *gpu) : allocate_on_host(size)),
      size_(size), on_gpu_(gpu)
{
}

void buffer::fill(size_t length, unsigned seed) const
{
    const std::vector<uint64_t> words = pattern(length, seed);
    if (on_gpu_) {
        require(ROCR(hsa_memory_copy)(data_, words.data(), length), "filling");
    } else {
        std::memcpy(data_, words.data(), length);
    }
}

void buffer::check(size_t length, unsigned seed) const
{
    std::vector<char> copy(on_gpu_ ? length : 0);
    if (on_gpu_) {
        require(ROCR(hsa_memory_copy)(copy.data(), data_, length), "reading");
    }
    if (std::memcmp(on_gpu_ ? copy.data() : data_, pattern(length, seed).data(),
                    length) != 0) {
        give_up("transfer " + std::to_string(seed) +
                " has wrong bytes among its " + std::to_string(length));
    }
}

} // namespace rocm_dmabuf::test::unseen
