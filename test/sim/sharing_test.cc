// SPDX-License-Identifier: BSD-3-Clause
// GPU memory in more than one process.
#include "config.h"

#include "gpu.h"
#include "support/rocr_release.h"
#include "util/descriptor_passing.h"

#include <sched.h>
#include <sys/socket.h>

#include <csignal>
#include <cstring>

namespace rocm_dmabuf::test {
namespace {

/// Carries one descriptor, or one IPC handle, to a forked child.
class channel {
public:
    channel()
    {
        std::array<int, 2> ends{};
        EXPECT_EQ(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends.data()), 0);
        sending_.reset(ends[0]);
        receiving_.reset(ends[1]);
    }

    void send(const unique_fd &file) const
    {
        EXPECT_EQ(envelope(nullptr, 0).send(sending_.get(), {file.get()}), 0);
    }

    unique_fd receive() const
    {
        std::vector<unique_fd> received;
        EXPECT_EQ(envelope(nullptr, 0).receive(receiving_.get(), received), 0);
        return std::move(received.at(0));
    }

    void send(const hsa_amd_ipc_memory_t &handle) const
    {
        EXPECT_GT(write(sending_.get(), &handle, sizeof(handle)), 0);
    }

    hsa_amd_ipc_memory_t receive_handle() const
    {
        hsa_amd_ipc_memory_t handle{};
        EXPECT_GT(read(receiving_.get(), &handle, sizeof(handle)), 0);
        return handle;
    }

private:
    unique_fd sending_;
    unique_fd receiving_;
};

void write_mark(const runtime &rocr, void *device)
{
    char *host = rocr.allocate_host(page);
    host[0] = 'x';
    EXPECT_TRUE(
        copies().start(device, rocr.gpus[1], host, rocr.cpus[0], 1).wait());
}

void mark_through_vmm(const unique_fd &dmabuf)
{
    const runtime rocr;
    char *mapped = map_handle(import_handle(dmabuf), whole_buffer);
    check(rocr.gpus[1].grant(mapped, whole_buffer));
    write_mark(rocr, mapped);
}

void mark_through_interop(const unique_fd &dmabuf)
{
    runtime rocr;
    void *mapped = nullptr;
    size_t size = 0;
    check(hsa_amd_interop_map_buffer(1, &rocr.gpus[1].id, dmabuf.get(), 0,
                                     &size, &mapped, nullptr, nullptr));
    EXPECT_EQ(size, whole_buffer);
    write_mark(rocr, mapped);
}

/// `importer` runs in another process, and has to mark the buffer.
void share_with(const std::function<void(const unique_fd &)> &importer)
{
    const channel link;
    const pid_t child = start_child([&] { importer(link.receive()); });
    const runtime rocr;
    const uint64_t before = counter("gpu.vram_bytes");
    char *memory = rocr.gpus[0].allocate(whole_buffer);
    link.send(export_dmabuf(memory));
    const int status = wait_for(child);
    if (status == skipped_status) {
        GTEST_SKIP();
    }
    EXPECT_EQ(status, 0);
    EXPECT_EQ(memory[0], 'x');
    EXPECT_GT(counter("gpu.imports"), 0U);
    EXPECT_EQ(process_counter("gpu.imports"), 0U);
    check(hsa_amd_memory_pool_free(memory));
    EXPECT_LE(counter("gpu.vram_bytes"), before);
}

TEST(sim_sharing, imports_a_dmabuf_as_vmm)
{
    on_machine({}, [] { share_with(mark_through_vmm); });
}

TEST(sim_sharing, imports_a_dmabuf_for_interop)
{
    on_machine({}, [] { share_with(mark_through_interop); });
}

TEST(sim_sharing, crosses_namespaces)
{
    on_machine({"--nics=0"}, [] {
        share_with([](const unique_fd &dmabuf) {
            if (unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET) != 0) {
                GTEST_SKIP();
            }
            EXPECT_EQ(wait_for(start_child([&] { mark_through_vmm(dmabuf); })),
                      0);
        });
    });
}

TEST(sim_sharing, crosses_users)
{
    on_machine({"--nics=0"}, [] {
        share_with([](const unique_fd &dmabuf) {
            become_nobody();
            mark_through_vmm(dmabuf);
        });
    });
}

void share_by_ipc_handle(const words &machine, const char *legacy_mode)
{
    on_machine(machine, [&] {
        setenv("HSA_ENABLE_IPC_MODE_LEGACY", legacy_mode, 1);
        const channel link;
        const pid_t child = start_child([&] {
            const runtime rocr;
            const hsa_amd_ipc_memory_t handle = link.receive_handle();
            void *mapped = nullptr;
            check(hsa_amd_ipc_memory_attach(&handle, whole_buffer, 1,
                                            &rocr.gpus[1].id, &mapped));
            write_mark(rocr, mapped);
        });
        char *memory = runtime().gpus[0].allocate(whole_buffer);
        hsa_amd_ipc_memory_t handle{};
        check(hsa_amd_ipc_memory_create(memory, whole_buffer, &handle));
        link.send(handle);
        EXPECT_EQ(wait_for(child), 0);
        EXPECT_EQ(memory[0], 'x');
    });
}

TEST(sim_sharing, has_legacy_ipc_handles_with_the_dkms_driver)
{
    share_by_ipc_handle({"--driver=dkms"}, "1");
}

TEST(sim_sharing, has_ipc_handles_over_dmabuf_with_any_driver)
{
    if (!rocm_is_6_3_or_later()) {
        GTEST_SKIP() << "this ROCr has only legacy IPC handles";
    }
    share_by_ipc_handle({}, "0");
}

TEST(sim_sharing, has_no_legacy_ipc_handles_with_the_mainline_driver)
{
    on_machine({}, [] {
        setenv("HSA_ENABLE_IPC_MODE_LEGACY", "1", 1);
        hsa_amd_ipc_memory_t handle{};
        EXPECT_NE(
            hsa_amd_ipc_memory_create(runtime().gpus[0].allocate(whole_buffer),
                                      whole_buffer, &handle),
            HSA_STATUS_SUCCESS);
    });
}

TEST(sim_sharing, frees_the_vram_of_a_killed_importer)
{
    on_machine({}, [] {
        const channel link;
        const pid_t child = start_child([&] {
            mark_through_interop(link.receive());
            pause();
        });
        const runtime rocr;
        char *memory = rocr.gpus[0].allocate(whole_buffer);
        link.send(export_dmabuf(memory));
        check(hsa_amd_memory_pool_free(memory));
        EXPECT_TRUE(eventually([] { return counter("gpu.imports") == 1; }));
        const uint64_t own = process_counter("gpu.vram_bytes");
        EXPECT_GE(counter("gpu.vram_bytes"), own + whole_buffer);

        kill(child, SIGKILL);
        wait_for(child);
        EXPECT_EQ(counter("gpu.vram_bytes"), own);
    });
}

TEST(sim_sharing, survives_fork_and_leaks_nothing_through_exec)
{
    on_machine({}, [] {
        const words list_descriptors = {"ls", "/proc/self/fd"};
        const std::string inherited = run(list_descriptors).output;
        const runtime rocr;
        char *memory = rocr.gpus[1].allocate(whole_buffer);
        write_mark(rocr, memory);
        {
            const unique_fd dmabuf = export_dmabuf(memory);
            EXPECT_EQ(run(list_descriptors).output, inherited);
        }

        const pid_t child = start_child([] { pause(); });
        write_mark(rocr, memory + 1);
        EXPECT_EQ(memory[1], 'x');
        const uint64_t before = counter("gpu.vram_bytes");
        check(hsa_amd_memory_pool_free(memory));
        EXPECT_EQ(counter("gpu.vram_bytes"), before - whole_buffer);
        kill(child, SIGKILL);
        wait_for(child);
    });
}

} // namespace
} // namespace rocm_dmabuf::test
