// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Addresses that another thread is given before the call that frees them has
// returned. ROCr calls back before none of these calls.

#include "support/job.h"
#include "support/loan.h"
#include "support/profiler.h"
#include "support/uct_link.h"

#include <sys/mman.h>

#include <future>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t whole = 4 * MiB;

struct way {
    const char *name;
    hsa_status_t (*free)(void *);
    size_t slot; ///< of that function, in ROCr's table
    loan (*create)(rank &);
    route across_the_nic;
};

void PrintTo(const way &value, std::ostream *stream)
{
    *stream << value.name;
}

template <auto Swap>
loan borrow(rank &self)
{
    return Swap(self, self.other(), whole, 0);
}

loan allocate_without_callback(rank & /*self*/)
{
    inject_fault("hsa_amd_register_deallocation_callback");
    loan made{nullptr, std::make_unique<pool_memory>(whole)};
    clear_faults();
    return made;
}

const way ways[] = {
    {"attached", hsa_amd_ipc_memory_detach,
     offsetof(AmdExtTable, hsa_amd_ipc_memory_detach_fn),
     borrow<swap_ipc_handles>, route::peermem},
    {"interop", hsa_amd_interop_unmap_buffer,
     offsetof(AmdExtTable, hsa_amd_interop_unmap_buffer_fn),
     borrow<swap_dmabufs>, route::dmabuf},
    {"unwatched", hsa_amd_memory_pool_free,
     offsetof(AmdExtTable, hsa_amd_memory_pool_free_fn),
     allocate_without_callback, route::dmabuf},
};

hsa_status_t (*rocr_free)(void *);
/// Takes the place of ROCr's function for one call.
std::function<hsa_status_t(void *)> next_free;

hsa_status_t on_free(void *address)
{
    return next_free ? std::exchange(next_free, nullptr)(address)
                     : rocr_free(address);
}

// The plugin's hook comes later, and so lies above this one.
void hook_below_the_plugin(size_t slot)
{
    auto &entry = *reinterpret_cast<decltype(rocr_free) *>(
        reinterpret_cast<char *>(&profiler().amd_table()) + slot);
    rocr_free = std::exchange(entry, on_free);
}

class host_memory_at : public memory {
public:
    explicit host_memory_at(void *address) : memory(whole, no_gpu)
    {
        base_ = static_cast<char *>(
            mmap(address, whole, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
        EXPECT_EQ(base_, address);
    }
    ~host_memory_at() override { munmap(base_, whole); }
};

class unannounced_free : public testing::TestWithParam<way> {
protected:
    static void run(const std::function<void(link &, loan &)> &steps)
    {
        job()
            .ranks(2)
            .over_nic()
            .quick_start()
            .machine({"--driver=dkms", "--peermem=yes"})
            .env("HSA_ENABLE_IPC_MODE_LEGACY", "1")
            .may_log("falls back to peermem.*it is an IPC attachment")
            .run([&](rank &self) {
                hook_below_the_plugin(GetParam().slot);
                link both(self);
                loan mine = GetParam().create(self);
                both.transfer_all(*mine.own, 0, whole,
                                  GetParam().across_the_nic);
                steps(both, mine);
            });
    }
};

TEST_P(unannounced_free, leaves_its_addresses_to_another_threads_host_memory)
{
    run([](link &both, loan &mine) {
        std::optional<host_memory_at> successor;
        std::future<ucs_memory_type_t> type;
        next_free = [&](void *address) {
            const hsa_status_t status = rocr_free(address);
            successor.emplace(address);
            type = std::async(std::launch::async, [&] {
                return mapping(both.ucp, *successor).type();
            });
            // It may have to wait for this call to return.
            type.wait_for(std::chrono::milliseconds(200));
            return status;
        };
        mine.own.reset();
        ASSERT_TRUE(successor);
        EXPECT_EQ(type.get(), UCS_MEMORY_TYPE_HOST);
        both.transfer_all(*successor, 0, whole, route::host);
    });
}

TEST_P(unannounced_free, that_fails_leaves_gpu_memory)
{
    run([](link &both, loan &mine) {
        next_free = [](void *) { return HSA_STATUS_ERROR; };
        EXPECT_EQ(GetParam().free(mine.own->at()), HSA_STATUS_ERROR);
        both.transfer_all(*mine.own, 0, whole, GetParam().across_the_nic);
    });
}

INSTANTIATE_TEST_SUITE_P(, unannounced_free, testing::ValuesIn(ways),
                         testing::PrintToStringParamName());

} // namespace
} // namespace rocm_dmabuf::test
