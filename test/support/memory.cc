#include "config.h"

#include "support/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <list>
#include <mutex>
#include <numeric>
#include <random>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t window_size = 4 * MiB;

struct device {
    hsa_agent_t agent;
    hsa_amd_memory_pool_t pool;
};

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

char *allocate(hsa_amd_memory_pool_t pool, size_t size)
{
    void *address = nullptr;
    require(hsa_amd_memory_pool_allocate(pool, size, 0, &address), "allocate");
    return static_cast<char *>(address);
}

/// Pinned host memory through which one thread reads and writes the GPUs.
class window {
public:
    window() : bytes_(allocate(rocr().cpu.pool, window_size))
    {
        std::vector<hsa_agent_t> agents;
        for (const device &each : rocr().gpus) {
            agents.push_back(each.agent);
        }
        require(hsa_amd_agents_allow_access(agents.size(), agents.data(),
                                            nullptr, bytes_),
                "allow access");
        require(hsa_signal_create(0, 0, nullptr, &done_), "create a signal");
    }

    char *bytes() const { return bytes_; }

    // Faults that are injected for the plugin hit these copies too.
    void copy(char *to, hsa_agent_t to_agent, const char *from,
              hsa_agent_t from_agent, size_t length) const
    {
        for (int attempt = 0; attempt < 100; ++attempt) {
            hsa_signal_store_screlease(done_, 1);
            hsa_signal_value_t value =
                hsa_amd_memory_async_copy(to, to_agent, from, from_agent,
                                          length, 0, nullptr,
                                          done_) == HSA_STATUS_SUCCESS
                    ? 1
                    : -1;
            while (value > 0) {
                value = hsa_signal_wait_scacquire(
                    done_, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX,
                    HSA_WAIT_STATE_BLOCKED);
            }
            if (value == 0) {
                return;
            }
        }
        give_up("the test's own copy keeps failing");
    }

private:
    char *bytes_;
    hsa_signal_t done_{};
};

/// A thread's window, which passes to a later thread. It is never freed, since
/// ROCr cannot be called at every thread's end.
class window_lease {
public:
    window_lease()
    {
        const std::lock_guard lock(idle().mutex);
        if (idle().windows.empty()) {
            idle().windows.emplace_back();
        }
        held_.splice(held_.end(), idle().windows, idle().windows.begin());
    }
    window_lease(const window_lease &) = delete;
    ~window_lease()
    {
        const std::lock_guard lock(idle().mutex);
        idle().windows.splice(idle().windows.end(), held_);
    }

    const window &get() const { return held_.front(); }

private:
    struct shelf {
        std::mutex mutex;
        std::list<window> windows;
    };

    static shelf &idle()
    {
        static auto *const instance = new shelf;
        return *instance;
    }

    std::list<window> held_;
};

const window &own_window()
{
    thread_local const window_lease lease;
    return lease.get();
}

uint64_t word_at(uint64_t index, uint64_t seed)
{
    const uint64_t mixed =
        (index + 1) * 0x9e3779b97f4a7c15 + seed * 0xd6e8feb86659fd93;
    return mixed ^ (mixed >> 29);
}

void generate(char *bytes, size_t position, size_t length, uint64_t seed)
{
    for (size_t done = 0; done < length;) {
        const uint64_t word = word_at((position + done) / 8, seed);
        const size_t skipped = (position + done) % 8;
        if (skipped == 0 && length - done >= 8) {
            std::memcpy(bytes + done, &word, 8);
            done += 8;
        } else {
            bytes[done++] = static_cast<char>(word >> (8 * skipped));
        }
    }
}

} // namespace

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

void memory::fill(size_t offset, size_t length, uint64_t seed) const
{
    if (gpu_ == no_gpu) {
        generate(at(offset), 0, length, seed);
        return;
    }
    for (size_t done = 0; done < length; done += window_size) {
        const size_t part = std::min(window_size, length - done);
        const window &through = own_window();
        generate(through.bytes(), done, part, seed);
        through.copy(at(offset + done), gpu_agent(gpu_), through.bytes(),
                     rocr().cpu.agent, part);
    }
}

testing::AssertionResult memory::holds(size_t offset, size_t length,
                                       uint64_t seed, size_t skipped) const
{
    std::vector<char> expected(std::min(window_size, length));
    for (size_t done = 0; done < length; done += window_size) {
        const size_t part = std::min(window_size, length - done);
        const char *actual = at(offset + done);
        if (gpu_ != no_gpu) {
            const window &through = own_window();
            through.copy(through.bytes(), rocr().cpu.agent, actual,
                         gpu_agent(gpu_), part);
            actual = through.bytes();
        }
        generate(expected.data(), skipped + done, part, seed);
        if (std::memcmp(actual, expected.data(), part) != 0) {
            const char *wrong =
                std::mismatch(actual, actual + part, expected.data()).first;
            return testing::AssertionFailure()
                   << "wrong byte at offset "
                   << offset + done + (wrong - actual) << ", checking "
                   << length << " from " << offset;
        }
    }
    return testing::AssertionSuccess();
}

uint64_t memory::load(size_t offset, size_t width) const
{
    const char *from = at(offset);
    if (gpu_ != no_gpu) {
        const window &through = own_window();
        through.copy(through.bytes(), rocr().cpu.agent, from, gpu_agent(gpu_),
                     width);
        from = through.bytes();
    }
    uint64_t value = 0;
    std::memcpy(&value, from, width);
    return value;
}

void memory::store(size_t offset, size_t width, uint64_t value) const
{
    if (gpu_ == no_gpu) {
        std::memcpy(at(offset), &value, width);
        return;
    }
    const window &through = own_window();
    std::memcpy(through.bytes(), &value, width);
    through.copy(at(offset), gpu_agent(gpu_), through.bytes(), rocr().cpu.agent,
                 width);
}

pool_memory::pool_memory(size_t size, int gpu) : memory(size, gpu)
{
    base_ = allocate(gpu_pool(gpu), size);
}

pool_memory::~pool_memory()
{
    if (base_ != nullptr) {
        EXPECT_EQ(hsa_amd_memory_pool_free(base_), HSA_STATUS_SUCCESS);
    }
}

fragment_memory::fragment_memory(size_t size, int gpu) : pool_memory(size, gpu)
{
    // ROCr's blocks are aligned to their size of 2 MiB.
    while (reinterpret_cast<uintptr_t>(base_) % (2 * MiB) == 0) {
        if (before_.size() == 4) {
            give_up("ROCr does not split blocks into fragments");
        }
        before_.push_back(std::exchange(base_, allocate(gpu_pool(gpu), size)));
    }
}

fragment_memory::~fragment_memory()
{
    for (char *neighbour : before_) {
        hsa_amd_memory_pool_free(neighbour);
    }
}

std::unique_ptr<vmm_memory> vmm_memory::reserve(size_t size, int gpu)
{
    return std::make_unique<vmm_memory>(size, 0, gpu);
}

vmm_memory::vmm_memory(size_t size, size_t handles, int gpu) : memory(size, gpu)
{
    rocr();
    void *address = nullptr;
    require(hsa_amd_vmem_address_reserve(&address, size, 0, 0), "reserve");
    base_ = static_cast<char *>(address);
    std::vector<size_t> order(handles);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), std::minstd_rand(handles));
    for (const size_t index : order) {
        map(index * (size / handles), size / handles);
    }
}

vmm_memory::~vmm_memory()
{
    while (!mappings_.empty()) {
        unmap(mappings_.begin()->first);
    }
    EXPECT_EQ(hsa_amd_vmem_address_free(base_, size_), HSA_STATUS_SUCCESS);
}

void vmm_memory::map(size_t offset, size_t length)
{
    hsa_amd_vmem_alloc_handle_t handle{};
    require(hsa_amd_vmem_handle_create(gpu_pool(gpu_), length,
                                       MEMORY_TYPE_PINNED, 0, &handle),
            "create a handle");
    map_handle(offset, length, handle);
}

void vmm_memory::map_imported(size_t offset, size_t length, int fd)
{
    hsa_amd_vmem_alloc_handle_t handle{};
    require(hsa_amd_vmem_import_shareable_handle(fd, &handle), "import");
    map_handle(offset, length, handle);
}

void vmm_memory::map_handle(size_t offset, size_t length,
                            hsa_amd_vmem_alloc_handle_t handle)
{
    const hsa_amd_memory_access_desc_t access{HSA_ACCESS_PERMISSION_RW,
                                              gpu_agent(gpu_)};
    require(hsa_amd_vmem_map(at(offset), length, 0, handle, 0), "map");
    require(hsa_amd_vmem_set_access(at(offset), length, &access, 1), "access");
    require(hsa_amd_vmem_handle_release(handle), "release a handle");
    mappings_[offset] = length;
}

void vmm_memory::unmap(size_t offset)
{
    require(hsa_amd_vmem_unmap(at(offset), mappings_.at(offset)), "unmap");
    mappings_.erase(offset);
}

void vmm_memory::remap(size_t offset)
{
    const size_t length = mappings_.at(offset);
    unmap(offset);
    map(offset, length);
}

void vmm_memory::make_read_only(size_t offset) const
{
    const hsa_amd_memory_access_desc_t access{HSA_ACCESS_PERMISSION_RO,
                                              gpu_agent(gpu_)};
    require(
        hsa_amd_vmem_set_access(at(offset), mappings_.at(offset), &access, 1),
        "access");
}

unique_fd vmm_memory::export_handle(size_t offset) const
{
    hsa_amd_vmem_alloc_handle_t handle{};
    int fd = -1;
    require(hsa_amd_vmem_retain_alloc_handle(&handle, at(offset)), "retain");
    require(hsa_amd_vmem_export_shareable_handle(&fd, handle, 0), "export");
    require(hsa_amd_vmem_handle_release(handle), "release a handle");
    return unique_fd(fd);
}

attached_memory::attached_memory(const hsa_amd_ipc_memory_t &handle,
                                 size_t size, int gpu)
    : memory(size, gpu), detach_(hsa_amd_ipc_memory_detach)
{
    const hsa_agent_t agent = gpu_agent(gpu);
    void *address = nullptr;
    require(hsa_amd_ipc_memory_attach(&handle, size, 1, &agent, &address),
            "attach");
    base_ = static_cast<char *>(address);
}

attached_memory::attached_memory(int dmabuf, int gpu)
    : memory(0, gpu), detach_(hsa_amd_interop_unmap_buffer)
{
    hsa_agent_t agent = gpu_agent(gpu);
    void *address = nullptr;
    require(hsa_amd_interop_map_buffer(1, &agent, dmabuf, 0, &size_, &address,
                                       nullptr, nullptr),
            "map for interop");
    base_ = static_cast<char *>(address);
}

attached_memory::~attached_memory()
{
    EXPECT_EQ(detach_(base_), HSA_STATUS_SUCCESS);
}

host_memory::host_memory(size_t size, kind which)
    : memory(size, no_gpu), kind_(which)
{
    if (which == pinned) {
        base_ = allocate(rocr().cpu.pool, size);
    } else if (which == ordinary) {
        base_ = new char[size];
    } else {
        base_ = static_cast<char *>(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        hsa_amd_svm_attribute_pair_t access{HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE,
                                            gpu_agent(0).handle};
        if (hsa_amd_svm_attributes_set(base_, size, &access, 1) !=
            HSA_STATUS_SUCCESS) {
            skip_job("this driver has no managed memory");
        }
    }
}

host_memory::~host_memory()
{
    if (kind_ == pinned) {
        hsa_amd_memory_pool_free(base_);
    } else if (kind_ == ordinary) {
        delete[] base_;
    } else {
        munmap(base_, size_);
    }
}

} // namespace rocm_dmabuf::test
