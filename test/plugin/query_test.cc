// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What the memory domain answers, allocates and registers.

#include "support/job.h"
#include "support/uct_link.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <filesystem>
#include <thread>

namespace rocm_dmabuf::test {
namespace {

std::string pci_name(ucs_sys_device_t device)
{
    std::array<char, 32> name{};
    return ucs_topo_sys_device_bdf_name(device, name.data(), name.size());
}

std::string pci_name_in_sysfs(const std::string &entry)
{
    return std::filesystem::canonical("/sys/class/" + entry + "/device")
        .filename();
}

std::string pci_name_of_gpu(int gpu)
{
    uint32_t location = 0;
    uint32_t pci_domain = 0;
    hsa_agent_get_info(gpu_agent(gpu),
                       static_cast<hsa_agent_info_t>(HSA_AMD_AGENT_INFO_BDFID),
                       &location);
    hsa_agent_get_info(gpu_agent(gpu),
                       static_cast<hsa_agent_info_t>(HSA_AMD_AGENT_INFO_DOMAIN),
                       &pci_domain);
    std::array<char, 32> name{};
    std::snprintf(name.data(), name.size(), "%04x:%02x:%02x.0", pci_domain,
                  location >> 8, (location >> 3) & 31);
    return name.data();
}

void expect_answer(const domain &md, const memory &whole, size_t offset,
                   size_t length)
{
    SCOPED_TRACE(std::to_string(length) + " at " + std::to_string(offset));
    whole.fill(offset, length, offset + 1);
    const query_answer answer = md.query(whole.at(offset), length);
    ASSERT_EQ(answer.status, UCS_OK);
    EXPECT_EQ(answer.mem_type, UCS_MEMORY_TYPE_ROCM);
    EXPECT_EQ(answer.base_address, whole.at());
    EXPECT_EQ(answer.alloc_length, whole.size());
    EXPECT_EQ(answer.dmabuf_offset % 4096,
              reinterpret_cast<uintptr_t>(whole.at(offset)) % 4096);
    EXPECT_EQ(fcntl(answer.fd.get(), F_GETFD), FD_CLOEXEC);
    EXPECT_TRUE(dmabuf_holds(answer.fd.get(), answer.dmabuf_offset, length,
                             offset + 1));
}

void expect_no_dmabuf(const query_answer &answer)
{
    ASSERT_EQ(answer.status, UCS_OK);
    EXPECT_EQ(answer.mem_type, UCS_MEMORY_TYPE_ROCM);
    EXPECT_EQ(answer.dmabuf_fd, UCT_DMABUF_FD_INVALID);
    EXPECT_EQ(answer.dmabuf_offset, 0U);
}

TEST(query, answers_for_interior_pointers_of_a_big_block)
{
    job().run([](rank &) {
        const pool_memory earlier(5 * MiB);
        const domain md;
        const pool_memory later(5 * MiB);
        for (const memory *block : {&earlier, &later}) {
            for (const size_t offset : {size_t{0}, size_t{1}, size_t{4095},
                                        2 * MiB + 512, 5 * MiB - 1}) {
                expect_answer(md, *block, offset,
                              std::min(5 * MiB - offset, 64 * KiB));
            }
        }
    });
}

TEST(query, counts_the_offset_of_a_fragment_once)
{
    job().run([](rank &) {
        const domain md;
        const fragment_memory fragment(12 * KiB);
        EXPECT_NE(md.query(fragment.at(), 1).dmabuf_offset, 0U);
        expect_answer(md, fragment, 0, fragment.size());
        expect_answer(md, fragment, 5000, 100);
    });
}

TEST(query, tolerates_odd_sizes_that_ucp_rounds_up)
{
    job().run([](rank &) {
        const domain md;
        for (const size_t size : {1, 65, 1001, 4097, 2097275}) {
            const pool_memory odd(size);
            expect_answer(md, odd, 0, size);
            const query_answer rounded = md.query(odd.at(), (size + 15) & ~15);
            EXPECT_TRUE(rounded.fd.valid());
            EXPECT_EQ(rounded.alloc_length, size);
        }
    });
}

TEST(query, is_right_past_4_gib)
{
    job().run([](rank &) {
        const domain md;
        const pool_memory huge(5 * GiB);
        expect_answer(md, huge, 4 * GiB + 4097, 10000);
        EXPECT_TRUE(md.query(huge.at(), huge.size()).fd.valid());
    });
}

TEST(query, declines_what_is_not_gpu_memory)
{
    job().run([](rank &) {
        const domain md;
        const host_memory ordinary(MiB);
        const host_memory pinned(MiB, host_memory::pinned);
        const host_memory locked(MiB);
        void *alias = nullptr;
        require(hsa_amd_memory_lock(locked.at(), MiB, nullptr, 0, &alias),
                "lock");
        void *foreign =
            mmap(nullptr, MiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        const pool_memory keeps_the_block(4 * KiB);
        void *freed_fragment = pool_memory(4 * KiB).at();
        void *freed_block = pool_memory(8 * MiB).at();
        const uint64_t exports = process_counter("gpu.exports");
        for (const void *address : std::initializer_list<const void *>{
                 nullptr, ordinary.at(), pinned.at(100), locked.at(), alias,
                 foreign, freed_fragment, freed_block,
                 reinterpret_cast<void *>(UINTPTR_MAX)}) {
            ucs_memory_type_t type{};
            EXPECT_EQ(md.query(address, 1).status, UCS_ERR_INVALID_ADDR)
                << address;
            EXPECT_EQ(uct_md_detect_memory_type(md.get(), address, 1, &type),
                      UCS_ERR_INVALID_ADDR);
        }
        hsa_amd_memory_unlock(locked.at());
        EXPECT_EQ(process_counter("gpu.exports"), exports);
    });
}

TEST(query, gives_no_dmabuf_for_a_range_that_one_does_not_cover)
{
    job().run([](rank &) {
        const domain md;
        const pool_memory first(8 * KiB);
        const pool_memory second(8 * KiB);
        ASSERT_EQ(second.at(), first.at(8 * KiB));
        const query_answer across = md.query(first.at(100), 10 * KiB);
        expect_no_dmabuf(across);
        EXPECT_EQ(across.alloc_length, 16 * KiB);
        expect_no_dmabuf(md.query(second.at(), 8 * KiB + 1));
        expect_no_dmabuf(md.query(second.at(1), SIZE_MAX));

        ucs_memory_type_t type{};
        EXPECT_EQ(uct_md_detect_memory_type(md.get(), first.at(), 0, &type),
                  UCS_OK);
        EXPECT_EQ(type, UCS_MEMORY_TYPE_ROCM);
    });
}

TEST(query, keeps_no_descriptor)
{
    job().run([](rank &) {
        const domain md;
        const fragment_memory buffer(4 * KiB);
        const size_t offset = md.query(buffer.at(), 1).dmabuf_offset;
        const size_t before = open_descriptors();
        limit_descriptors(64);
        const uint64_t ioctls = process_counter("gpu.ioctls");
        for (int i = 0; i < 10000; ++i) {
            ASSERT_EQ(
                md.ask(buffer.at(), 1, UCT_MD_MEM_ATTR_FIELD_DMABUF_OFFSET)
                    .dmabuf_offset,
                offset);
        }
        EXPECT_LE(process_counter("gpu.ioctls") - ioctls, 10000U);
        EXPECT_EQ(open_descriptors(), before);
    });
}

TEST(query, exports_nothing_when_told_not_to)
{
    job().env("UCX_ROCM_COPY_DMABUF", "no").run([](rank &) {
        const domain md;
        const pool_memory buffer(MiB);
        expect_no_dmabuf(md.query(buffer.at(5), 100));
        EXPECT_EQ(machine_counter("gpu.exports"), 0U);
    });
}

void expect_each_buffer_on_its_gpu(rank & /*self*/)
{
    const domain md;
    std::vector<std::unique_ptr<pool_memory>> buffers(gpu_count());
    for (int gpu = 0; gpu < gpu_count(); ++gpu) {
        buffers[gpu] = std::make_unique<pool_memory>(4 * KiB, gpu);
    }
    for (int gpu = 0; gpu < gpu_count(); ++gpu) {
        EXPECT_EQ(pci_name(md.describe(buffers[gpu]->at()).sys_dev),
                  pci_name_of_gpu(gpu));
    }
}

TEST(query, names_the_pci_device_of_each_buffer)
{
    job().run(expect_each_buffer_on_its_gpu);
}

TEST(query, lets_ucx_find_the_nic_next_to_a_buffer)
{
    job()
        .machine({"--nics=2"})
        .over_nic()
        .env("UCX_TOPO_PRIO", "sysfs")
        .run([](rank &) {
            const context ucp;
            const auto bandwidth = [](int gpu, int nic) {
                const std::string pci =
                    pci_name_in_sysfs("infiniband/sim" + std::to_string(nic));
                ucs_sys_device_t device = UCS_SYS_DEVICE_ID_UNKNOWN;
                EXPECT_EQ(
                    ucs_topo_find_device_by_bdf_name(pci.c_str(), &device),
                    UCS_OK);
                ucs_sys_dev_distance_t distance{};
                ucs_topo_get_distance(
                    domain().describe(pool_memory(1, gpu).at()).sys_dev, device,
                    &distance);
                return distance.bandwidth;
            };
            EXPECT_GT(bandwidth(0, 0), bandwidth(0, 1));
            EXPECT_GT(bandwidth(1, 1), bandwidth(1, 0));
        });
}

// UCP looks a peer's number up in its own table, and logs an error for a miss.
TEST(query, numbers_the_gpus_even_for_a_process_that_sees_none)
{
    job().machine({"--gpus=8"}).env("UCX_TLS", "self").run([](rank &) {
        setenv("ROCR_VISIBLE_DEVICES", "", 1);
        const context ucp;
        for (int gpu = 0; gpu < 8; ++gpu) {
            EXPECT_EQ(
                pci_name(gpu),
                pci_name_in_sysfs("drm/renderD" + std::to_string(128 + gpu)));
        }
    });
}

TEST(query, names_the_physical_gpu_of_a_partition)
{
    job()
        .machine({"--gpus=8", "--partitions=8", "--cpus=2"})
        .run(expect_each_buffer_on_its_gpu);
    job()
        .machine({"--gpus=16", "--partitions=8", "--cpus=2"})
        .run(expect_each_buffer_on_its_gpu);
}

uct_allocated_memory_t allocate(const domain &md, size_t size,
                                ucs_sys_device_t device, ucs_status_t expected)
{
    uct_allocated_memory_t allocated{};
    EXPECT_EQ(md.allocate(size, device, allocated), expected);
    return allocated;
}

TEST(allocation, is_made_on_the_requested_gpu)
{
    if (ucx_minor() < 19) {
        GTEST_SKIP() << "UCX names a device for mem_alloc from 1.19 on";
    }
    job()
        .logs("is not a visible AMD GPU", 1)
        .may_log("failed to alloc")
        .run([](rank &) {
            const domain md;
            for (const int gpu : {1, 0}) {
                const ucs_sys_device_t device =
                    md.describe(pool_memory(KiB, gpu).at()).sys_dev;
                const uct_allocated_memory_t made =
                    allocate(md, 3 * MiB, device, UCS_OK);
                const query_answer answer = md.describe(made.address);
                EXPECT_EQ(pci_name(answer.sys_dev), pci_name_of_gpu(gpu));
                EXPECT_EQ(answer.alloc_length, 3 * MiB);
                EXPECT_EQ(uct_mem_free(&made), UCS_OK);
                EXPECT_EQ(md.describe(made.address).status,
                          UCS_ERR_INVALID_ADDR);
            }
            allocate(md, MiB, 200, UCS_ERR_NO_DEVICE);
        });
}

TEST(allocation, says_when_vram_is_full)
{
    job()
        .logs("cannot allocate 17592186044416 bytes", 1)
        .may_log("failed to alloc")
        .run([](rank &) {
            allocate(domain(), 16384 * GiB, UCS_SYS_DEVICE_ID_UNKNOWN,
                     UCS_ERR_NO_MEMORY);
        });
}

TEST(allocation, follows_visibility_masks)
{
    struct mask {
        const char *rocr;
        const char *hip;
        const char *default_gpu;
    };
    for (const mask &each : {
             mask{"2,0", "0", "0000:c3:00.0"},
             mask{"2,0,1", "2,1", "0000:c2:00.0"},
             mask{"0,1,2", "", "0000:c1:00.0"},
             mask{"1,2", "99", "0000:c2:00.0"},
             mask{"1", "-1", "0000:c2:00.0"},
             mask{"0,1,2", "GPU-0000000000005103", "0000:c3:00.0"},
             mask{"GPU-0000000000005102", "0", "0000:c2:00.0"},
         }) {
        job()
            .machine({"--gpus=3"})
            .quick_start()
            .env("ROCR_VISIBLE_DEVICES", each.rocr)
            .env("HIP_VISIBLE_DEVICES", each.hip)
            .run([&](rank &self) {
                const domain md;
                const uct_allocated_memory_t made =
                    allocate(md, KiB, UCS_SYS_DEVICE_ID_UNKNOWN, UCS_OK);
                EXPECT_EQ(pci_name(md.describe(made.address).sys_dev),
                          each.default_gpu);
                uct_mem_free(&made);
                expect_each_buffer_on_its_gpu(self);
            });
    }
}

TEST(registration, refuses_bad_ranges_and_says_why)
{
    job()
        .logs("8 bytes at 0x0 are not a valid range|address=.nil. length=8", 2)
        .logs("length=0|0 bytes at", 2)
        .logs("run past the end of the GPU allocation", 2)
        .logs("neither host nor GPU memory; they have been freed", 1)
        .run([](rank &) {
            const domain copy;
            const domain ipc("rocm_dmabuf_ipc");
            const pool_memory buffer(4 * MiB);
            for (const domain *md : {&copy, &ipc}) {
                EXPECT_EQ(registration(*md, buffer).status(), UCS_OK);
                EXPECT_EQ(registration(*md, nullptr, 8).status(),
                          UCS_ERR_INVALID_PARAM);
                EXPECT_EQ(registration(*md, buffer.at(), 0).status(),
                          UCS_ERR_INVALID_PARAM);
                EXPECT_EQ(registration(*md, buffer.at(1), 4 * MiB).status(),
                          UCS_ERR_OUT_OF_RANGE);
            }
            void *freed = pool_memory(MiB).at();
            EXPECT_EQ(registration(ipc, freed, MiB).status(),
                      UCS_ERR_INVALID_ADDR);
        });
}

TEST(query, serves_threads_while_others_allocate_and_free)
{
    job().run([](rank &) {
        const domain md;
        const pool_memory lasting(MiB);
        std::vector<std::thread> threads;
        for (size_t size : {KiB, 64 * KiB, 3 * MiB, 9 * KiB}) {
            threads.emplace_back([&, size] {
                for (int round = 0; round < 300; ++round) {
                    const pool_memory brief(size + round);
                    ASSERT_EQ(md.describe(brief.at(size - 1)).alloc_length,
                              size + round);
                    ASSERT_EQ(md.describe(lasting.at(round)).base_address,
                              lasting.at());
                }
            });
        }
        for (std::thread &each : threads) {
            each.join();
        }
    });
}

} // namespace
} // namespace rocm_dmabuf::test
