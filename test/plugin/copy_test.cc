// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The transport rocm_copy.

#include "plugin/loopback.h"
#include "support/job.h"

#include <poll.h>

namespace rocm_dmabuf::test {
namespace {

uint64_t engine_commands()
{
    return plugin_counter("engine_commands");
}

// Each way, short and zero-copy. Returns how many took no engine command.
int round_trips(const loopback &copy, const memory &gpu, size_t length)
{
    const host_memory host(length);
    int by_cpu = 0;
    uint64_t seed = length;
    const auto check = [&](const memory &from, size_t from_offset,
                           const memory &to, size_t to_offset, auto move) {
        gpu.fill(0, length + 20, 1);
        from.fill(from_offset, length, ++seed);
        const uint64_t before = engine_commands();
        EXPECT_EQ(move(), UCS_OK);
        by_cpu += engine_commands() == before ? 1 : 0;
        EXPECT_TRUE(to.holds(to_offset, length, seed));
        EXPECT_TRUE(gpu.holds(0, 3, 1));
        EXPECT_TRUE(gpu.holds(3 + length, 17, 1, 3 + length));
    };
    char *remote = gpu.at(3);
    check(host, 0, gpu, 3,
          [&] { return copy.put_short(host, remote, length); });
    check(gpu, 3, host, 0,
          [&] { return copy.get_short(host, remote, length); });
    check(host, 0, gpu, 3,
          [&] { return copy.run(operation::put, host.at(), length, remote); });
    check(gpu, 3, host, 0,
          [&] { return copy.run(operation::get, host.at(), length, remote); });
    return by_cpu;
}

const std::vector<size_t> sizes{1,        256, 257,     8 * KiB,
                                64 * KiB, MiB, MiB + 1, 3 * MiB};

TEST(copy, uses_the_cpu_for_small_copies_through_a_large_bar)
{
    job().machine({"--bar=large"}).run([](rank &) {
        const loopback copy;
        const pool_memory gpu(4 * MiB);
        for (const size_t size : sizes) {
            EXPECT_EQ(round_trips(copy, gpu, size),
                      (size <= 256 ? 2 : 0) + (size <= MiB ? 2 : 0))
                << size;
        }
    });
}

// "guard" is a large BAR over which the allocation is not mapped.
TEST(copy, never_touches_vram_that_the_cpu_cannot_reach)
{
    for (const char *option : {"--bar=small", "--bar=guard", "--svm"}) {
        job().machine({"--bar=small", option}).run([](rank &) {
            const loopback copy;
            const pool_memory gpu(4 * MiB, 1);
            for (const size_t size : sizes) {
                EXPECT_EQ(round_trips(copy, gpu, size), 0) << size;
            }
            EXPECT_EQ(process_counter("gpu0.copies"), 0U);
            EXPECT_EQ(process_counter("gpu.copies.kernel"), 0U);
        });
    }
}

TEST(copy, never_touches_vmm_memory_with_the_cpu)
{
    job().run([](rank &) {
        const loopback copy;
        const vmm_memory gpu(4 * MiB, 4);
        for (const size_t size : sizes) {
            EXPECT_EQ(round_trips(copy, gpu, size), 0) << size;
        }
    });
}

TEST(copy, goes_between_gpus_on_a_copy_engine)
{
    for (const char *reversed : {"0", "1"}) {
        job().env("HSA_REV_COPY_DIR", reversed).run([](rank &) {
            const loopback copy;
            const pool_memory from(4 * MiB, 0);
            const pool_memory to(4 * MiB, 1);
            const host_memory source(4 * MiB);
            source.fill(1);
            ASSERT_EQ(copy.run(operation::put, source.at(), 4 * MiB, from.at()),
                      UCS_OK);
            const route_meter meter;
            ASSERT_EQ(copy.run(operation::put, from.at(), 4 * MiB, to.at()),
                      UCS_OK);
            EXPECT_TRUE(meter.shows(route::ipc, 4 * MiB));
            EXPECT_EQ(process_counter("gpu.copies.kernel"), 0U);
            const host_memory result(4 * MiB);
            ASSERT_EQ(copy.run(operation::get, result.at(), 4 * MiB, to.at()),
                      UCS_OK);
            EXPECT_TRUE(result.holds(1));
        });
    }
}

TEST(copy, goes_into_an_attachment_from_a_hidden_gpu)
{
    const job machine = job().ranks(2).prefer({"--driver=dkms"});
    job(machine).view(gpu_view::own).run([](rank &self) {
        const loopback copy;
        const pool_memory mine(4 * MiB);
        mine.fill(self.index());
        if (self.index() == 1) {
            hsa_amd_ipc_memory_t handle{};
            require(hsa_amd_ipc_memory_create(mine.at(), mine.size(), &handle),
                    "create an IPC handle");
            self.send_value(0, handle);
        } else {
            const attached_memory theirs(
                self.receive_value<hsa_amd_ipc_memory_t>(1), mine.size(), 0);
            const route_meter meter;
            EXPECT_EQ(copy.run(operation::put, mine.at(), 4 * MiB, theirs.at()),
                      UCS_OK);
            EXPECT_TRUE(meter.shows(route::ipc, 4 * MiB));
        }
        self.barrier();
        EXPECT_TRUE(mine.holds(0));
    });
}

TEST(copy, goes_through_the_host_between_gpus_without_a_link)
{
    job().machine({"--link=pcie", "--bar=small"}).run([](rank &) {
        const loopback copy;
        const pool_memory from(3 * MiB, 0);
        const pool_memory to(3 * MiB, 1);
        from.fill(1);
        const route_meter meter;
        ASSERT_EQ(copy.run(operation::get, to.at(), 3 * MiB, from.at()),
                  UCS_OK);
        EXPECT_TRUE(meter.shows(route::staging, 3 * MiB));
        EXPECT_TRUE(to.holds(1));
    });
}

TEST(copy, notices_when_the_application_takes_access_away)
{
    job().run([](rank &) {
        const loopback copy;
        const pool_memory from(4 * MiB, 0);
        const pool_memory to(4 * MiB, 1);
        const hsa_agent_t owner = gpu_agent(1);
        for (uint64_t seed = 1; seed <= 2; ++seed) {
            from.fill(seed);
            ASSERT_EQ(copy.run(operation::put, from.at(), 4 * MiB, to.at()),
                      UCS_OK);
            EXPECT_TRUE(to.holds(seed));
            require(hsa_amd_agents_allow_access(1, &owner, nullptr, to.at()),
                    "allow access");
        }
    });
}

TEST(copy, pins_registered_host_memory_once)
{
    job().prefer({"--bar=small"}).run([](rank &) {
        const loopback copy;
        const pool_memory gpu(MiB);
        const host_memory host(4 * MiB);
        const registration region(copy.md(), host);
        const unpacked_key key(copy.md(), region.pack());
        // The application's own lock at the same address must stay usable.
        void *alias = nullptr;
        require(hsa_amd_memory_lock(host.at(), MiB, nullptr, 0, &alias),
                "lock");
        gpu.fill(1);
        uint64_t ioctls = 0;
        for (size_t part = 0; part < 4; ++part) {
            ioctls = process_counter("gpu.ioctls");
            ASSERT_EQ(copy.run(operation::get, host.at(part * MiB), MiB,
                               gpu.at(), key.get(), region.get()),
                      UCS_OK);
            EXPECT_TRUE(host.holds(part * MiB, MiB, 1));
        }
        EXPECT_EQ(process_counter("gpu.ioctls"), ioctls);
        EXPECT_EQ(hsa_amd_memory_unlock(host.at()), HSA_STATUS_SUCCESS);
    });
}

// UCP's staging protocols would take UCS_ERR_NO_RESOURCE for a failure.
TEST(copy, queues_operations_when_signals_run_out)
{
    job().env("UCX_ROCM_COPY_SIGPOOL_MAX_ELEMS", "4").run([](rank &) {
        const loopback copy;
        const pool_memory from(200 * KiB);
        const pool_memory to(200 * KiB);
        from.fill(1);
        hold_engines(true);
        completion copies(100);
        for (size_t i = 0; i < 100; ++i) {
            ASSERT_EQ(copy.start(operation::put, from.at(2 * i * KiB), KiB,
                                 to.at(i * KiB), 0, &copies),
                      UCS_INPROGRESS);
        }
        completion flushed;
        ASSERT_EQ(uct_ep_flush(copy.ep(), 0, &flushed), UCS_INPROGRESS);
        EXPECT_EQ(uct_iface_flush(copy.iface(), 0, nullptr), UCS_INPROGRESS);
        EXPECT_EQ(copy.progress(), 0U);
        EXPECT_EQ(plugin_counter("engine_submissions"), 4U);
        hold_engines(false);
        EXPECT_EQ(copy.wait(flushed), UCS_OK);
        EXPECT_EQ(copies.count, 0);
        EXPECT_EQ(uct_iface_flush(copy.iface(), 0, nullptr), UCS_OK);
        for (size_t i = 0; i < 100; ++i) {
            EXPECT_TRUE(to.holds(i * KiB, KiB, 1, 2 * i * KiB));
        }
    });
}

TEST(copy, keeps_order_across_a_fence)
{
    job().prefer({"--completion=late:7"}).run([](rank &) {
        const loopback copy;
        const pool_memory first(2 * MiB, 0);
        const pool_memory second(2 * MiB, 1);
        const pool_memory third(2 * MiB, 0);
        const host_memory last(200);
        for (uint64_t seed = 1; seed <= 20; ++seed) {
            first.fill(seed);
            // These run on different engines, and the last on the CPU.
            copy.start(operation::put, first.at(), 2 * MiB, second.at(), 0,
                       nullptr);
            ASSERT_EQ(uct_ep_fence(copy.ep(), 0), UCS_OK);
            copy.start(operation::put, second.at(), 2 * MiB, third.at(), 0,
                       nullptr);
            ASSERT_EQ(uct_iface_fence(copy.iface(), 0), UCS_OK);
            ASSERT_EQ(copy.get_short(last, third.at(), 200), UCS_OK);
            ASSERT_TRUE(last.holds(seed));
            ASSERT_EQ(copy.flush(), UCS_OK);
            ASSERT_TRUE(third.holds(seed));
        }
    });
}

TEST(copy, wakes_a_sleeper_through_the_event_fd)
{
    job().run([](rank &) {
        const loopback copy;
        const pool_memory from(MiB / 2);
        const pool_memory to(MiB / 2);
        from.fill(1);
        pollfd event{-1, POLLIN, 0};
        ASSERT_EQ(uct_iface_event_fd_get(copy.iface(), &event.fd), UCS_OK);
        hold_engines(true);
        completion done;
        ASSERT_EQ(
            copy.start(operation::put, from.at(), MiB / 2, to.at(), 0, &done),
            UCS_INPROGRESS);
        ASSERT_EQ(uct_iface_event_arm(copy.iface(), UCT_EVENT_SEND_COMP),
                  UCS_OK);
        EXPECT_EQ(poll(&event, 1, 20), 0);
        hold_engines(false);
        ASSERT_EQ(poll(&event, 1, -1), 1);
        EXPECT_EQ(uct_iface_event_arm(copy.iface(), UCT_EVENT_SEND_COMP),
                  UCS_ERR_BUSY);
        EXPECT_EQ(copy.wait(done), UCS_OK);
        EXPECT_TRUE(to.holds(1));
    });
}

TEST(copy, is_repeated_if_it_fails_and_reported_if_it_keeps_failing)
{
    job().logs("the GPU reported a failed copy", 1).run([](rank &) {
        const loopback copy;
        const pool_memory from(8 * KiB);
        const pool_memory to(8 * KiB);
        from.fill(1);
        inject_fault("copy:count=7");
        EXPECT_EQ(copy.run(operation::put, from.at(), 8 * KiB, to.at()),
                  UCS_OK);
        EXPECT_EQ(plugin_counter("copies_repeated"), 7U);
        EXPECT_TRUE(to.holds(1));

        from.fill(2);
        inject_fault("copy:min-size=2K");
        completion failed;
        completion worked;
        copy.start(operation::put, from.at(), 2 * KiB, to.at(4 * KiB), 0,
                   &failed);
        copy.start(operation::put, from.at(), KiB, to.at(), 0, &worked);
        EXPECT_EQ(copy.wait(worked), UCS_OK);
        EXPECT_EQ(copy.wait(failed), UCS_ERR_IO_ERROR);
        EXPECT_TRUE(to.holds(0, KiB, 2));
        EXPECT_EQ(copy.flush(), UCS_ERR_IO_ERROR);
        EXPECT_EQ(copy.flush(), UCS_OK);
    });
}

TEST(copy, repeats_a_short_operation_rather_than_have_ucp_abort)
{
    job()
        .machine({"--bar=small"})
        .logs("the GPU failed to copy", 1)
        .run([](rank &) {
            const loopback copy;
            const pool_memory gpu(KiB);
            const host_memory host(KiB);
            host.fill(1);
            inject_fault("copy:count=2");
            EXPECT_EQ(copy.put_short(host, gpu.at(), KiB), UCS_OK);
            EXPECT_TRUE(gpu.holds(1));
            inject_fault("copy");
            EXPECT_EQ(copy.put_short(host, gpu.at(), KiB), UCS_ERR_IO_ERROR);
        });
}

TEST(copy, completes_in_the_call_if_told_to)
{
    job().env("UCX_ROCM_COPY_ENABLE_ASYNC_ZCOPY", "n").run([](rank &) {
        const loopback copy;
        const pool_memory from(MiB);
        const pool_memory to(MiB);
        from.fill(1);
        EXPECT_EQ(
            copy.start(operation::put, from.at(), MiB, to.at(), 0, nullptr),
            UCS_OK);
        EXPECT_TRUE(to.holds(1));
    });
}

TEST(copy, refuses_bad_ranges)
{
    job()
        .logs("are not a valid range", 1)
        .logs("run past the end of GPU memory", 1)
        .logs("neither host nor GPU memory", 1)
        .run([](rank &) {
            const loopback copy;
            const pool_memory gpu(4 * MiB);
            const host_memory host(5 * MiB);
            char *freed = pool_memory(64 * MiB).at();
            EXPECT_EQ(copy.put_short(host, nullptr, 8), UCS_ERR_INVALID_ADDR);
            EXPECT_EQ(copy.put_short(host, freed, 8), UCS_ERR_INVALID_ADDR);
            EXPECT_EQ(copy.run(operation::put, host.at(), 5 * MiB, gpu.at()),
                      UCS_ERR_INVALID_ADDR);
            EXPECT_EQ(copy.run(operation::put, nullptr, 0, nullptr), UCS_OK);
        });
}

TEST(copy, serves_a_worker_that_sends_to_itself)
{
    job().prefer({"--bar=small"}).run([](rank &) {
        const context ucp;
        worker self(ucp);
        ucp_ep_h ep = self.connect(self.address());
        const pool_memory gpu(4 * MiB);
        const pool_memory other(4 * MiB);
        const host_memory host(4 * MiB);
        const std::pair<const memory *, const memory *> pairs[] = {
            {&gpu, &other}, {&host, &gpu}, {&other, &host}};
        uint64_t seed = 0;
        for (const size_t size : {size_t{8}, 20 * KiB, 4 * MiB}) {
            for (const auto &[from, to] : pairs) {
                from->fill(0, size, ++seed);
                const uint64_t before = engine_commands();
                void *received = self.receive(to->at(), size);
                EXPECT_EQ(self.wait(self.send(ep, from->at(), size)), UCS_OK);
                EXPECT_EQ(self.wait(received), UCS_OK);
                EXPECT_TRUE(to->holds(0, size, seed));
                EXPECT_TRUE(on_hardware() || engine_commands() > before);
            }
        }
        self.disconnect();
    });
}

} // namespace
} // namespace rocm_dmabuf::test
