// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Nothing of one context reaches another.

#include "support/job.h"
#include "support/ucp_link.h"

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 4 * MiB;

struct difference {
    const char *name;
    const char *setting;
    const char *value;
};

void PrintTo(const difference &value, std::ostream *stream)
{
    *stream << value.name;
}

class second_context : public testing::TestWithParam<difference> {};

// In each, VMM memory cannot reach the second context's NICs.
INSTANTIATE_TEST_SUITE_P(
    with, second_context,
    testing::Values(difference{"dmabuf_off", "UCX_ROCM_COPY_DMABUF", "no"},
                    difference{"a_nic_on_peermem", "UCX_NET_DEVICES", "sim1:1"},
                    difference{"no_gpu_transport", "UCX_TLS", "rc"}),
    testing::PrintToStringParamName());

TEST_P(second_context, changes_nothing_for_the_first)
{
    job()
        .ranks(2)
        .over_nic()
        .zero_copy()
        .quick_start()
        .machine({"--nics=2", "--nic-dmabuf=yes,no", "--peermem=yes"})
        .env("UCX_NET_DEVICES", "sim0:1")
        .run([](rank &self) {
            link both(self);
            const vmm_memory mine(size);
            mine.fill(self.index());
            void *posted = self.index() == 1
                               ? both.local.receive(mine.at(), size)
                               : nullptr;
            setenv(GetParam().setting, GetParam().value, 1);
            const context second;
            const route_meter meter;
            self.barrier();
            EXPECT_EQ(both.local.wait(
                          self.index() == 1
                              ? posted
                              : both.local.send(both.ep(), mine.at(), size)),
                      UCS_OK);
            self.barrier();
            EXPECT_TRUE(meter.shows(route::dmabuf, size));
            EXPECT_TRUE(mine.holds(0));
            both.transfer_all(vmm_memory(size), 0, size, route::dmabuf);
        });
}

TEST(two_contexts, each_take_their_own_path_to_one_buffer)
{
    job()
        .ranks(2)
        .over_nic()
        .zero_copy()
        .quick_start()
        .machine({"--peermem=yes"})
        .run([](rank &self) {
            link first(self);
            setenv("UCX_ROCM_COPY_DMABUF", "no", 1);
            const pool_memory mine(size);
            const auto progress_first = self.while_waiting;
            {
                link second(self);
                second.transfer_all(mine, 0, size, route::peermem);
                const auto progress_second =
                    std::exchange(self.while_waiting, progress_first);
                first.transfer_all(mine, 0, size, route::dmabuf);
                self.while_waiting = progress_second;
            }
            self.while_waiting = progress_first;
            first.transfer_all(pool_memory(size), 0, size, route::dmabuf);
        });
}

TEST(two_contexts, keep_their_own_limits_on_imports)
{
    job().ranks(2).quick_start().run([](rank &self) {
        link first(self);
        const pool_memory kept(size);
        first.transfer(operation::get, kept, 0, size, route::ipc);
        const auto progress_first = self.while_waiting;
        setenv("UCX_ROCM_IPC_CACHE_IPC_HANDLES", "n", 1);
        const pool_memory dropped(2 * size);
        {
            link second(self);
            second.transfer(operation::get, dropped, 0, size, route::ipc);
            EXPECT_EQ(plugin_counter("ipc_mapped_bytes"),
                      self.index() == 0 ? size : 0);
        }
        self.while_waiting = progress_first;
        first.transfer(operation::get, dropped, 0, size, route::ipc);
        EXPECT_EQ(plugin_counter("ipc_mapped_bytes"),
                  self.index() == 0 ? 3 * size : 0);
        self.barrier(); // or the peer's frees would unmap them
    });
}

} // namespace
} // namespace rocm_dmabuf::test
