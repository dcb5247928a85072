// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// KFD's table of buffer numbers, which an import can spoil for every process of
// a GPU, and the routes of import that keep clear of it.

#include "ipc_pair.h"
#include "support/leak_check.h"
#include "support/loan.h"

#include <sys/stat.h>

#include <list>
#include <set>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 4 * MiB;

/// Without the plugin's help. Not valid on failure.
unique_fd export_dmabuf(const memory &buffer)
{
    int fd = -1;
    uint64_t offset = 0;
    hsa_amd_portable_export_dmabuf(buffer.at(), 1, &fd, &offset);
    return unique_fd(fd);
}

/// A buffer has one dma-buf, which KFD keeps. 0 if it cannot be exported.
ino_t identity_of(const memory &buffer)
{
    struct stat file {};
    fstat(export_dmabuf(buffer).get(), &file);
    return file.st_ino;
}

/// Enough buffers to take every number that has just become free.
template <typename Memory>
std::list<Memory> take_free_numbers(uint64_t seed)
{
    std::list<Memory> taken;
    while (taken.size() < 8) {
        taken.emplace_back(size).fill(0, KiB, seed);
    }
    return taken;
}

/// Rank 0 reads a buffer of rank 1, and lets go of it.
void lend_once(ipc_side &side, const memory &mine)
{
    mine.fill(side.self.index());
    if (side.pair_up()) {
        EXPECT_EQ(side.get(mine, remote_buffer(side.sharing, side.self, 1)),
                  UCS_OK);
        EXPECT_TRUE(mine.holds(1));
        side.ipc.disconnect();
        side.self.send(1, {});
    } else {
        const auto registered = side.offer(mine);
        side.self.receive(0);
    }
}

std::unique_ptr<memory> allocate(bool vmm)
{
    return vmm ? std::unique_ptr<memory>(new vmm_memory(size))
               : std::make_unique<pool_memory>(size);
}

struct safe_site {
    const char *machine;
    bool vmm;
    bool needs_one_gpu = false;
};

// Rank 2 shares the owner's GPU, and never starts UCX.
TEST(a_bystander, exports_its_own_buffers_whatever_the_plugin_imports)
{
    for (const safe_site &site : {safe_site{"current", false},
                                  {"current", true},
                                  {"mi300a", true},
                                  {"ubuntu-22.04", false},
                                  {"debian-13", true, true}}) {
        SCOPED_TRACE(site.machine);
        job ranks = quick_pair().ranks(3).machine(
            {std::string("--machine=") + site.machine, "--nics=0"});
        ranks.env("HSA_ENABLE_IPC_MODE_LEGACY", "1")
            .view(site.needs_one_gpu ? gpu_view::same : gpu_view::all)
            .run([&](rank &self) {
                if (self.index() == 2) {
                    pool_memory(size).fill(1);
                    self.barrier();
                    self.barrier();
                    const auto early = take_free_numbers<pool_memory>(2);
                    self.barrier();
                    self.barrier();
                    const auto late = take_free_numbers<pool_memory>(3);
                    std::set<ino_t> exported{0};
                    for (const auto *buffers : {&early, &late}) {
                        for (const memory &each : *buffers) {
                            EXPECT_TRUE(
                                exported.insert(identity_of(each)).second);
                        }
                    }
                    EXPECT_EQ(machine_counter("gpu.imports.shared"), 0U);
                    EXPECT_EQ(machine_counter("gpu.evicted_bytes"), 0U);
                    self.barrier();
                    return;
                }
                self.barrier();
                ipc_side side(self);
                std::unique_ptr<memory> mine = allocate(site.vmm);
                lend_once(side, *mine);
                self.barrier();
                self.barrier();
                mine.reset();
                self.barrier();
                self.barrier();
            });
    }
}

template <typename Memory>
void send_buffers_whose_numbers_are_deleted(rank &self)
{
    ipc_side side(self);
    auto first = std::make_unique<pool_memory>(size);
    lend_once(side, *first);
    self.barrier();
    EXPECT_EQ(machine_counter("gpu.imports.shared"), 1U);
    self.barrier();

    if (!side.pair_up()) {
        const auto early = take_free_numbers<Memory>(2);
        first.reset();
        const auto late = take_free_numbers<Memory>(3);
        for (const memory &each : early) {
            const auto registered = side.offer(each);
            self.barrier();
        }
        return;
    }
    for (int count = 0; count < 8; ++count) {
        first->fill(0, KiB, 0);
        EXPECT_EQ(side.get(*first, remote_buffer(side.sharing, self, 1)),
                  UCS_OK);
        EXPECT_TRUE(first->holds(0, KiB, 2));
        self.barrier();
    }
}

TEST(where_only_kfd_imports, the_owners_later_buffers_are_its_own)
{
    job ranks = quick_pair()
                    .view(gpu_view::own)
                    .machine({"--machine=debian-13", "--nics=0"});
    job(ranks).run(send_buffers_whose_numbers_are_deleted<pool_memory>);
    ranks.run(send_buffers_whose_numbers_are_deleted<vmm_memory>);
}

TEST(an_ipc_handle, that_rocr_refuses_leaves_the_import_to_kfd)
{
    quick_pair()
        .view(gpu_view::own)
        .machine({"--machine=ubuntu-22.04", "--nics=0",
                  "--fault=hsa_amd_ipc_memory_create"})
        .run(send_buffers_whose_numbers_are_deleted<pool_memory>);
}

TEST(an_ipc_handle, keeps_no_vram_and_no_descriptor)
{
    quick_pair()
        .view(gpu_view::own)
        .machine({"--machine=ubuntu-22.04", "--nics=0"})
        .env("HSA_ENABLE_IPC_MODE_LEGACY", "1")
        .run([](rank &self) {
            link both(self);
            const auto send = [&](size_t length) {
                both.transfer_all(pool_memory(length), 0, length, route::ipc);
            };
            send(size);
            const leak_check nothing_left(self);
            send(size);
            send(MiB);
            EXPECT_EQ(machine_counter("gpu.imports.shared"), 0U);
        });
}

TEST(a_buffer_from_before_ucx, is_staged_if_the_kernel_exports_another)
{
    if (ucx_minor() < 22) {
        GTEST_SKIP() << "this UCX cannot stage one buffer";
    }
    quick_pair()
        .over_nic()
        .view(gpu_view::own)
        .logs("WARN .*the kernel gives another buffer in its place", 2)
        .run([](rank &self) {
            auto first = std::make_unique<pool_memory>(size);
            first->fill(1);
            EXPECT_TRUE(
                attached_memory(export_dmabuf(*first).get(), 0).holds(1));
            // Too large to lie where the import did, of which ROCr keeps a
            // record.
            const pool_memory second(8 * size);
            first.reset();
            const pool_memory third(8 * size);
            if (identity_of(second) != identity_of(third)) {
                skip_job("this kernel has not confused the two buffers");
            }
            link both(self);
            both.transfer_all(second, 0, size, route::staging);
        });
}

TEST(two_workers_of_a_process, share_its_memory_without_an_import)
{
    job().quick_start().run([](rank &self) {
        const ipc_side owner(self);
        ipc_side reader(self);
        reader.ipc.connect(owner.ipc.address());
        for (const bool vmm : {false, true}) {
            const std::unique_ptr<memory> far = allocate(vmm);
            const pool_memory near(size, gpu_count() - 1);
            far->fill(1);
            const registration registered(owner.sharing, *far);
            const uint64_t imports = process_counter("gpu.imports");
            const route_meter meter;

            const unpacked_key key(reader.sharing, registered.pack());
            EXPECT_EQ(reader.ipc.run(operation::get, near.at(), size, far->at(),
                                     key.get()),
                      UCS_OK);
            EXPECT_TRUE(meter.shows(route::ipc, size));
            EXPECT_TRUE(near.holds(1));
            near.fill(2);
            EXPECT_EQ(reader.ipc.run(operation::put, near.at(), size, far->at(),
                                     key.get()),
                      UCS_OK);
            EXPECT_TRUE(far->holds(2));
            EXPECT_EQ(process_counter("gpu.imports"), imports);
        }
    });
}

TEST(letting_go, leaves_the_applications_own_import_of_that_buffer_working)
{
    quick_pair().run([](rank &self) {
        ipc_side side(self);
        const loan swapped = swap_vmm_handles(self, self.other(), size, 0);
        lend_once(side, *swapped.lent);
        self.barrier();
        EXPECT_TRUE(swapped.own->holds(1));
        self.barrier();
    });
}

} // namespace
} // namespace rocm_dmabuf::test
