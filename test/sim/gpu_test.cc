// SPDX-License-Identifier: BSD-3-Clause
// The GPU driver and the engines, through the real ROCr, in one process.
#include "config.h"

#include "gpu.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <numeric>

namespace rocm_dmabuf::test {
namespace {

constexpr rlim_t few_descriptors = 64;

void limit_descriptors()
{
    rlimit limit{};
    ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = few_descriptors;
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

/// Asks the kernel, which reports a fault as an error.
bool cpu_can_read(const void *address)
{
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    const unique_fd reading(ends[0]);
    const unique_fd writing(ends[1]);
    return write(writing.get(), address, 1) == 1;
}

ino_t inode_of(const unique_fd &file)
{
    struct stat status {};
    EXPECT_EQ(fstat(file.get(), &status), 0);
    return status.st_ino;
}

/// Host to GPU 0 to GPU 1 to host.
void copy_round_trip()
{
    constexpr size_t size = 5 * mebibyte + 3;
    const runtime rocr;
    const agent &cpu = rocr.cpus[0];
    char *source = rocr.allocate_host(size);
    char *result = rocr.allocate_host(size);
    char *first = rocr.gpus[0].allocate(size);
    char *second = rocr.gpus[1].allocate(size);
    check(hsa_amd_agents_allow_access(1, &rocr.gpus[0].id, nullptr, second));
    std::iota(source, source + size, 0);

    copies().start(first, rocr.gpus[0], source, cpu, size).wait();
    copies().start(second, rocr.gpus[1], first, rocr.gpus[0], size).wait();
    copies().start(result, cpu, second, rocr.gpus[1], size).wait();
    EXPECT_EQ(memcmp(source, result, size), 0);
    for (const char *name : {"gpu.bytes.h2d", "gpu.bytes.d2d", "gpu1.bytes"}) {
        EXPECT_GE(counter(name), size) << name;
    }
    EXPECT_EQ(counter("gpu.bytes.d2h"), size);
}

TEST(sim_gpu, copies_with_a_small_bar)
{
    on_machine({"--bar=small"}, copy_round_trip);
}

TEST(sim_gpu, copies_over_pcie)
{
    on_machine({"--link=pcie"}, copy_round_trip);
}

TEST(sim_gpu, copies_late_on_gfx942_with_svm)
{
    on_machine({"--completion=late:7", "--gfx=gfx942", "--svm"},
               copy_round_trip);
}

TEST(sim_gpu, counts_copies_by_engine)
{
    on_machine({}, [] {
        const runtime rocr;
        const agent &gpu = rocr.gpus[1];
        char *host = rocr.allocate_host(whole_buffer);
        char *from = gpu.allocate(whole_buffer);
        char *to = gpu.allocate(whole_buffer);
        const auto copy_both_ways = [&] {
            copies().start(from, gpu, host, rocr.cpus[0], whole_buffer).wait();
            copies().start(to, gpu, from, gpu, whole_buffer).wait();
        };
        // ROCr makes copies of its own when it first uses an engine.
        copy_both_ways();
        const std::pair<const char *, uint64_t> growth[] = {
            {"gpu.copies.sdma", 1},
            {"gpu.copies.kernel", 1},
            {"gpu.bytes.sdma", whole_buffer},
            {"gpu.bytes.kernel", whole_buffer},
            {"gpu0.copies", 0},
            {"gpu1.copies", 2}};
        for (const auto &[name, expected] : growth) {
            const uint64_t before = counter(name);
            copy_both_ways();
            EXPECT_EQ(counter(name) - before, expected) << name;
        }
    });
}

TEST(sim_gpu, fills_memory)
{
    on_machine({}, [] {
        constexpr uint32_t value = 0x01020304;
        constexpr size_t count = 1001;
        const runtime rocr;
        auto *memory =
            reinterpret_cast<uint32_t *>(rocr.gpus[0].allocate(whole_buffer));
        check(hsa_amd_memory_fill(memory + 1, value, count));
        EXPECT_EQ(std::count(memory, memory + 2 * count, value),
                  static_cast<ptrdiff_t>(count));
        EXPECT_EQ(memory[0], 0U);
    });
}

TEST(sim_gpu, lists_partitions_after_the_cpus)
{
    on_machine({"--cpus=2", "--gpus=8", "--partitions=8"}, [] {
        const runtime rocr;
        EXPECT_EQ(rocr.cpus.size(), 2U);
        ASSERT_EQ(rocr.gpus.size(), 64U);
        EXPECT_EQ(rocr.gpus[0].info<uint32_t>(HSA_AMD_AGENT_INFO_BDFID),
                  0xc100U);
        EXPECT_EQ(rocr.gpus[63].info<uint32_t>(HSA_AMD_AGENT_INFO_BDFID),
                  0xc807U);
    });
}

TEST(sim_gpu, fails_to_start_without_a_gpu)
{
    on_machine({"--gpus=0"}, [] { EXPECT_NE(hsa_init(), HSA_STATUS_SUCCESS); });
}

TEST(sim_gpu, has_no_dmabuf_with_an_old_driver)
{
    on_machine({"--kfd-version=1.11"}, [] {
        const runtime rocr;
        bool supported = true;
        check(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED,
                                  &supported));
        EXPECT_FALSE(supported);
        EXPECT_FALSE(export_dmabuf(rocr.gpus[0].allocate(page)).valid());
    });
}

TEST(sim_gpu, lets_the_cpu_through_a_large_bar)
{
    on_machine({}, [] {
        const runtime rocr;
        EXPECT_TRUE(cpu_can_read(rocr.gpus[1].allocate(page)));
        const std::string maps = read_file("/proc/self/maps");
        EXPECT_PRED2(contains, maps, "/dev/dri/renderD129\n");
        EXPECT_FALSE(contains(maps, "/buffers/"));
    });
}

TEST(sim_gpu, stops_the_cpu_at_a_guarded_bar)
{
    on_machine({"--bar=guard"}, [] {
        EXPECT_FALSE(cpu_can_read(runtime().gpus[0].allocate(page)));
    });
}

TEST(sim_gpu, joins_gpus_only_in_host_memory_with_pcie_and_a_small_bar)
{
    on_machine({"--link=pcie", "--bar=small"}, [] {
        const runtime rocr;
        char *mapped = map_handle(rocr.gpus[0].create_handle(page), page);
        EXPECT_EQ(rocr.gpus[0].grant(mapped, page), HSA_STATUS_SUCCESS);
        EXPECT_EQ(counter("gpu.evicted_bytes"), 0U);
        EXPECT_EQ(rocr.gpus[1].grant(mapped, page), HSA_STATUS_SUCCESS);
        EXPECT_EQ(counter("gpu.evicted_bytes"), page);
        EXPECT_NE(
            hsa_amd_agents_allow_access(1, &rocr.gpus[1].id, nullptr,
                                        rocr.gpus[0].allocate(whole_buffer)),
            HSA_STATUS_SUCCESS);
    });
}

TEST(sim_gpu, faults_on_memory_that_is_not_mapped)
{
    if (!is_rerun()) {
        const outcome result = rerun_on({});
        EXPECT_NE(result.status, 0);
        EXPECT_PRED2(contains, result.output, "Memory access fault by GPU");
        return;
    }
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    const runtime rocr;
    const agent &gpu = rocr.gpus[0];
    copies().start(gpu.allocate(page), gpu, reserve(page), gpu, page).wait();
}

TEST(sim_gpu, exports_one_inode_for_each_buffer)
{
    on_machine({}, [] {
        const runtime rocr;
        char *memory = rocr.gpus[0].allocate(whole_buffer);
        const unique_fd first = export_dmabuf(memory);
        EXPECT_EQ(inode_of(first), inode_of(export_dmabuf(memory + page)));
        EXPECT_NE(inode_of(first),
                  inode_of(export_dmabuf(rocr.gpus[0].allocate(page))));
        EXPECT_EQ(counter("gpu.exports"), 3U);
        EXPECT_EQ(lseek(first.get(), 0, SEEK_END), off_t{whole_buffer});
        EXPECT_EQ(fcntl(first.get(), F_GETFD), FD_CLOEXEC);

        const std::string link = "/proc/self/fd/" + std::to_string(first.get());
        EXPECT_EQ(open(link.c_str(), O_RDWR), -1);
        EXPECT_EQ(errno, ENXIO);
    });
}

TEST(sim_gpu, frees_vram_with_the_last_reference)
{
    on_machine({"--vram=12M"}, [] {
        const runtime rocr;
        const uint64_t before = counter("gpu.vram_bytes");
        const uint64_t buffers = counter("gpu.buffers");
        char *memory = rocr.gpus[0].allocate(whole_buffer);
        unique_fd dmabuf = export_dmabuf(memory);
        check(hsa_amd_memory_pool_free(memory));
        EXPECT_EQ(counter("gpu.vram_bytes"), before + whole_buffer);
        EXPECT_EQ(counter("gpu.buffers"), buffers + 1);

        const vmm_handle imported = import_handle(dmabuf);
        dmabuf.reset();
        void *another = nullptr;
        EXPECT_NE(hsa_amd_memory_pool_allocate(rocr.gpus[0].pool, whole_buffer,
                                               0, &another),
                  HSA_STATUS_SUCCESS);

        check(hsa_amd_vmem_handle_release(imported));
        check(hsa_amd_memory_pool_free(rocr.gpus[0].allocate(whole_buffer)));
        EXPECT_EQ(counter("gpu.vram_bytes"), before);
    });
}

TEST(sim_gpu, holds_buffers_without_descriptors)
{
    on_machine({}, [] {
        constexpr size_t handles = 2000;
        const runtime rocr;
        limit_descriptors();
        const size_t before = open_descriptors();
        char *range = reserve(handles * page);
        for (size_t i = 0; i < handles; ++i) {
            check(hsa_amd_vmem_map(range + i * page, page, 0,
                                   rocr.gpus[0].create_handle(page), 0));
        }
        check(rocr.gpus[0].grant(range, handles * page));
        EXPECT_EQ(open_descriptors(), before);
    });
}

TEST(sim_gpu, needs_a_free_descriptor_only_to_export)
{
    on_machine({}, [] {
        const runtime rocr;
        limit_descriptors();
        std::vector<unique_fd> hoard;
        do {
            hoard.emplace_back(dup(STDOUT_FILENO));
        } while (hoard.back().valid());

        char *memory = rocr.gpus[0].allocate(whole_buffer);
        const bool copied =
            copies()
                .start(memory, rocr.gpus[0], rocr.allocate_host(page),
                       rocr.cpus[0], page)
                .wait();
        const uint64_t vram = counter("gpu.vram_bytes");
        const bool exported_with_none = export_dmabuf(memory).valid();
        const int error = errno;
        hoard.front().reset();
        const bool exported_with_one = export_dmabuf(memory).valid();
        hoard.clear();

        EXPECT_TRUE(copied);
        EXPECT_GE(vram, whole_buffer);
        EXPECT_FALSE(exported_with_none);
        EXPECT_EQ(error, EMFILE);
        EXPECT_TRUE(exported_with_one);
    });
}

TEST(sim_gpu, keeps_huge_buffers_sparse)
{
    on_machine({"--vram=128G"}, [] {
        constexpr size_t pool_size = 5 * gibibyte;
        constexpr size_t vmm_size = 64 * gibibyte;
        const runtime rocr;
        const agent &gpu = rocr.gpus[0];
        char *pool = gpu.allocate(pool_size);
        char *mapped = map_handle(gpu.create_handle(vmm_size), vmm_size);
        check(gpu.grant(mapped, vmm_size));
        pool[0] = 'x';
        copies().start(mapped + vmm_size - 1, gpu, pool, gpu, 1).wait();
        copies()
            .start(pool + pool_size - 1, gpu, mapped + vmm_size - 1, gpu, 1)
            .wait();
        EXPECT_EQ(pool[pool_size - 1], 'x');

        struct stat status {};
        ASSERT_EQ(fstat(export_dmabuf(pool).get(), &status), 0);
        EXPECT_LT(status.st_blocks * S_BLKSIZE, off_t{whole_buffer});
    });
}

TEST(sim_gpu, keeps_a_second_mapping_of_a_handle)
{
    on_machine({}, [] {
        const runtime rocr;
        const agent &gpu = rocr.gpus[0];
        const vmm_handle handle = gpu.create_handle(page);
        char *first = map_handle(handle, page);
        char *second = map_handle(handle, page);
        check(gpu.grant(first, page));
        check(gpu.grant(second, page));
        char *host = rocr.allocate_host(page);
        host[0] = 'x';
        copies().start(first, gpu, host, rocr.cpus[0], 1).wait();
        check(hsa_amd_vmem_unmap(first, page));
        copies().start(host + 1, rocr.cpus[0], second, gpu, 1).wait();
        EXPECT_EQ(host[1], 'x');
    });
}

TEST(sim_gpu, holds_and_resumes_the_engines)
{
    on_machine({}, [] {
        constexpr int count = 1000;
        const runtime rocr;
        char *host = rocr.allocate_host(page);
        char *device = rocr.gpus[0].allocate(page);
        copies().start(device, rocr.gpus[0], host, rocr.cpus[0], count).wait();

        hold_engines(true);
        const copies batch(count);
        for (int i = 0; i < count; ++i) {
            batch.start(device + i, rocr.gpus[0], host, rocr.cpus[0], 1);
        }
        host[0] = 'x';
        EXPECT_EQ(batch.left(), count);
        hold_engines(false);
        EXPECT_TRUE(batch.wait());
        EXPECT_EQ(std::count(device, device + count, 'x'), count);
    });
}

TEST(sim_gpu, finishes_queues_out_of_order_when_late)
{
    on_machine({"--completion=late"}, [] {
        const runtime rocr;
        const agent &cpu = rocr.cpus[0];
        char *host = rocr.allocate_host(page);
        char *first = rocr.gpus[0].allocate(page);
        char *second = rocr.gpus[1].allocate(page);
        first[0] = 'a';
        second[0] = 'b';
        // The first round also sets the queues up, which needs the engines.
        bool hold = false;
        EXPECT_TRUE(eventually([&] {
            hold_engines(hold);
            const copies both(2);
            both.start(host, cpu, first, rocr.gpus[0], 1);
            both.start(host, cpu, second, rocr.gpus[1], 1);
            hold_engines(false);
            both.wait();
            return std::exchange(hold, true) && host[0] == 'a';
        }));
    });
}

} // namespace
} // namespace rocm_dmabuf::test
