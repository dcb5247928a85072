// SPDX-License-Identifier: BSD-3-Clause
// ROCr, as the tests use it.
#pragma once

#include "harness.h"

#include <hsa/hsa_ext_amd.h>

namespace rocm_dmabuf::test {

using vmm_handle = hsa_amd_vmem_alloc_handle_t;

inline void check(hsa_status_t status)
{
    ASSERT_EQ(status, HSA_STATUS_SUCCESS);
}

struct agent {
    hsa_agent_t id;
    /// One that can be allocated from.
    hsa_amd_memory_pool_t pool;

    template <typename type, typename attribute>
    type info(attribute which) const
    {
        type value{};
        check(hsa_agent_get_info(id, static_cast<hsa_agent_info_t>(which),
                                 &value));
        return value;
    }

    char *allocate(size_t size) const
    {
        void *memory = nullptr;
        check(hsa_amd_memory_pool_allocate(pool, size, 0, &memory));
        return static_cast<char *>(memory);
    }

    vmm_handle create_handle(size_t size) const
    {
        vmm_handle handle{};
        check(hsa_amd_vmem_handle_create(pool, size, MEMORY_TYPE_NONE, 0,
                                         &handle));
        return handle;
    }

    hsa_status_t grant(void *mapped, size_t size) const
    {
        const hsa_amd_memory_access_desc_t access{HSA_ACCESS_PERMISSION_RW, id};
        return hsa_amd_vmem_set_access(mapped, size, &access, 1);
    }
};

/// Starts ROCr and leaves it running, so that tests need not free everything.
class runtime {
public:
    runtime()
    {
        check(hsa_init());
        check(hsa_iterate_agents(add_agent, this));
    }

    std::vector<agent> cpus;
    std::vector<agent> gpus;

    /// Host memory that every GPU can reach.
    char *allocate_host(size_t size) const
    {
        char *memory = cpus.at(0).allocate(size);
        std::vector<hsa_agent_t> ids;
        ids.reserve(gpus.size());
        for (const agent &gpu : gpus) {
            ids.push_back(gpu.id);
        }
        check(hsa_amd_agents_allow_access(ids.size(), ids.data(), nullptr,
                                          memory));
        return memory;
    }

private:
    static hsa_status_t choose_pool(hsa_amd_memory_pool_t pool, void *result)
    {
        bool usable = false;
        hsa_amd_memory_pool_get_info(
            pool, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED, &usable);
        *static_cast<hsa_amd_memory_pool_t *>(result) = pool;
        return usable ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
    }

    static hsa_status_t add_agent(hsa_agent_t id, void *self)
    {
        agent found{id, {}};
        hsa_amd_agent_iterate_memory_pools(id, choose_pool, &found.pool);
        auto &all = *static_cast<runtime *>(self);
        const auto type = found.info<hsa_device_type_t>(HSA_AGENT_INFO_DEVICE);
        (type == HSA_DEVICE_TYPE_GPU ? all.gpus : all.cpus).push_back(found);
        return HSA_STATUS_SUCCESS;
    }
};

/// Copies that share one completion signal.
class copies {
public:
    explicit copies(hsa_signal_value_t count = 1)
    {
        check(hsa_signal_create(count, 0, nullptr, &signal_));
    }
    copies(const copies &) = delete;
    ~copies() { hsa_signal_destroy(signal_); }

    const copies &start(void *to, const agent &to_agent, const void *from,
                        const agent &from_agent, size_t size) const
    {
        check(hsa_amd_memory_async_copy(to, to_agent.id, from, from_agent.id,
                                        size, 0, nullptr, signal_));
        return *this;
    }

    hsa_signal_value_t left() const
    {
        return hsa_signal_load_scacquire(signal_);
    }

    /// Returns whether they succeeded.
    bool wait() const
    {
        while (left() > 0) {
            hsa_signal_wait_scacquire(signal_, HSA_SIGNAL_CONDITION_LT, 1,
                                      UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
        }
        return left() == 0;
    }

private:
    hsa_signal_t signal_{};
};

inline char *reserve(size_t size)
{
    void *address = nullptr;
    check(hsa_amd_vmem_address_reserve(&address, size, 0, 0));
    return static_cast<char *>(address);
}

inline char *map_handle(vmm_handle handle, size_t size)
{
    char *address = reserve(size);
    check(hsa_amd_vmem_map(address, size, 0, handle, 0));
    return address;
}

inline vmm_handle import_handle(const unique_fd &dmabuf)
{
    vmm_handle handle{};
    check(hsa_amd_vmem_import_shareable_handle(dmabuf.get(), &handle));
    return handle;
}

/// Not valid if the export fails.
inline unique_fd export_dmabuf(const void *memory, size_t size = 1)
{
    int fd = -1;
    uint64_t offset = 0;
    const hsa_status_t status =
        hsa_amd_portable_export_dmabuf(memory, size, &fd, &offset);
    return unique_fd(status == HSA_STATUS_SUCCESS ? fd : -1);
}

/// Large enough for ROCr to give it a buffer object of its own, and to return
/// that to the driver when it is freed.
constexpr size_t whole_buffer = 8 * mebibyte;

} // namespace rocm_dmabuf::test
