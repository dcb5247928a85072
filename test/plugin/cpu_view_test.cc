// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What the CPU finds at a VMM mapping: the GPU's bytes, or a fault.

#include "rocm/memory/cpu_access.h"
#include "support/job.h"
#include "support/ucp_link.h"

#include <sys/mman.h>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 2 * MiB;

bool cpu_can_read(const char *address)
{
    return rocm::cpu_can_read(reinterpret_cast<uintptr_t>(address));
}

void expect_faults(const memory &mapped, size_t offset, size_t length)
{
    EXPECT_FALSE(cpu_can_read(mapped.at(offset))) << offset;
    EXPECT_FALSE(cpu_can_read(mapped.at(offset + length - 1))) << offset;
}

TEST(the_cpu, faults_on_vmm_memory_from_before_and_after_ucx_started)
{
    job().quick_start().run([](rank &) {
        const host_memory pinned(size, host_memory::pinned);
        const vmm_memory whole(4 * size, 4);
        const auto sparse = vmm_memory::reserve(256 * size);
        sparse->map(8 * KiB, 4 * KiB);
        sparse->map(200 * size, size);
        const context ucp;
        const vmm_memory later(size);

        expect_faults(whole, 0, whole.size());
        expect_faults(*sparse, 8 * KiB, 4 * KiB);
        expect_faults(*sparse, 200 * size, size);
        expect_faults(later, 0, size);
        for (const memory *each :
             std::initializer_list<const memory *>{&pinned, &whole, &later}) {
            each->fill(1);
            EXPECT_TRUE(each->holds(1));
        }
    });
}

void open_to_cpu(const memory &mapped)
{
    const hsa_amd_memory_access_desc_t access{HSA_ACCESS_PERMISSION_RW,
                                              cpu_device().agent};
    require(hsa_amd_vmem_set_access(mapped.at(), size, &access, 1), "access");
}

TEST(the_cpu, keeps_the_access_that_the_application_gives_it)
{
    job().run([](rank &) {
        const vmm_memory early(size);
        open_to_cpu(early);
        const context ucp;
        vmm_memory later(size);
        open_to_cpu(later);
        for (const memory *each :
             std::initializer_list<const memory *>{&early, &later}) {
            each->store(8, 1, 'x');
            EXPECT_EQ(*each->at(8), 'x');
        }

        later.unmap(0);
        EXPECT_EQ(mmap(later.at(), size, PROT_READ,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
                       0),
                  MAP_FAILED)
            << "other memory can take the place";
        later.map(0, size);
        expect_faults(later, 0, size);
    });
}

} // namespace
} // namespace rocm_dmabuf::test
