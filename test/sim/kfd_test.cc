// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The rules of KFD that a program meets only if it calls the driver itself, or
// shares its GPU.

#include "gpu.h"
#include "harness.h"

#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

namespace rocm_dmabuf::test {
namespace {

constexpr uint32_t first_gpu_id = 1000;

ino_t exported_inode(const char *memory)
{
    struct stat file {};
    return fstat(export_dmabuf(memory).get(), &file) == 0 ? file.st_ino : 0;
}

void *import_on(agent gpu, const unique_fd &dmabuf)
{
    void *mapped = nullptr;
    size_t size = 0;
    check(hsa_amd_interop_map_buffer(1, &gpu.id, dmabuf.get(), 0, &size,
                                     &mapped, nullptr, nullptr));
    return mapped;
}

/// Returns 0 or an errno value.
int call_kfd(unsigned long request, void *arguments)
{
    const unique_fd kfd(open("/dev/kfd", O_RDWR | O_CLOEXEC));
    return ioctl(kfd.get(), request, arguments) == 0 ? 0 : errno;
}

TEST(sim_kfd, exports_by_a_number_that_an_importer_deletes)
{
    on_machine({}, [] {
        const runtime rocr;
        const agent &gpu = rocr.gpus[0];
        char *first = gpu.allocate(whole_buffer);
        check(
            hsa_amd_interop_unmap_buffer(import_on(gpu, export_dmabuf(first))));
        EXPECT_EQ(counter("gpu.imports.shared"), 1U);

        const char *second = gpu.allocate(whole_buffer);
        check(hsa_amd_memory_pool_free(first));
        EXPECT_FALSE(export_dmabuf(second).valid());
        const char *third = gpu.allocate(whole_buffer);
        EXPECT_NE(exported_inode(third), 0U);
        EXPECT_EQ(exported_inode(second), exported_inode(third));
    });
}

TEST(sim_kfd, deletes_the_numbers_of_a_process_that_ends)
{
    on_machine({}, [] {
        const runtime rocr;
        const agent &gpu = rocr.gpus[0];
        char *first = gpu.allocate(whole_buffer);
        const unique_fd dmabuf = export_dmabuf(first);
        EXPECT_EQ(wait_for(start_child([&] {
                      kfd_ioctl_import_dmabuf_args args{
                          0, 0, first_gpu_id, static_cast<__u32>(dmabuf.get())};
                      EXPECT_EQ(call_kfd(AMDKFD_IOC_IMPORT_DMABUF, &args), 0);
                  })),
                  0);
        const char *second = gpu.allocate(whole_buffer);
        check(hsa_amd_memory_pool_free(first));
        EXPECT_FALSE(export_dmabuf(second).valid());
    });
}

TEST(sim_kfd, imports_on_the_gpu_that_is_named_and_frees_nothing_mapped)
{
    on_machine({"--move-notify=no"}, [] {
        const runtime rocr;
        const unique_fd dmabuf =
            export_dmabuf(rocr.gpus[0].allocate(whole_buffer));
        kfd_ioctl_import_dmabuf_args imported{
            reinterpret_cast<uintptr_t>(reserve(whole_buffer)), 0, 1,
            static_cast<__u32>(dmabuf.get())};
        EXPECT_EQ(call_kfd(AMDKFD_IOC_IMPORT_DMABUF, &imported), EINVAL);
        imported.gpu_id = first_gpu_id + 1;
        EXPECT_EQ(call_kfd(AMDKFD_IOC_IMPORT_DMABUF, &imported), 0);
        EXPECT_EQ(counter("gpu.evicted_bytes"), whole_buffer);

        const auto ids = reinterpret_cast<uintptr_t>(&imported.gpu_id);
        kfd_ioctl_map_memory_to_gpu_args mapped{imported.handle, ids, 1, 0};
        kfd_ioctl_unmap_memory_from_gpu_args unmapped{imported.handle, ids, 1,
                                                      0};
        kfd_ioctl_free_memory_of_gpu_args freed{imported.handle};
        EXPECT_EQ(call_kfd(AMDKFD_IOC_MAP_MEMORY_TO_GPU, &mapped), 0);
        EXPECT_EQ(call_kfd(AMDKFD_IOC_FREE_MEMORY_OF_GPU, &freed), EBUSY);
        EXPECT_EQ(call_kfd(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, &unmapped), 0);
        EXPECT_EQ(call_kfd(AMDKFD_IOC_FREE_MEMORY_OF_GPU, &freed), 0);
    });
}

TEST(sim_kfd, takes_one_render_node_for_each_gpu_of_a_process)
{
    on_machine({}, [] {
        const unique_fd first(open("/dev/dri/renderD128", O_RDWR | O_CLOEXEC));
        const unique_fd second(open("/dev/dri/renderD128", O_RDWR | O_CLOEXEC));
        const auto acquire = [](int node) {
            kfd_ioctl_acquire_vm_args args{static_cast<__u32>(node),
                                           first_gpu_id};
            return call_kfd(AMDKFD_IOC_ACQUIRE_VM, &args);
        };
        EXPECT_EQ(acquire(first.get()), 0);
        EXPECT_EQ(acquire(unique_fd(dup(first.get())).get()), 0);
        EXPECT_EQ(acquire(second.get()), EBUSY);
        EXPECT_NE(hsa_init(), HSA_STATUS_SUCCESS);
    });
}

} // namespace
} // namespace rocm_dmabuf::test
