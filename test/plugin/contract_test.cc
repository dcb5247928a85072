// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What rocm_copy owes its caller beside the bytes.

#include "plugin/loopback.h"
#include "support/job.h"

#include <sys/mman.h>

namespace rocm_dmabuf::test {
namespace {

uint64_t live_pins()
{
    return process_counter("gpu.pins") - process_counter("gpu.unpins");
}

/// The first copies of each kind pin memory of ROCr's and the plugin's own.
void start_engine(const loopback &copy, const memory &gpu)
{
    const host_memory other(MiB);
    gpu.fill(1);
    for (const size_t length : {32 * KiB, MiB}) {
        ASSERT_EQ(copy.run(operation::get, other.at(), length, gpu.at()),
                  UCS_OK);
    }
}

TEST(pin, ends_with_its_registration_however_many_shared_its_page)
{
    job().quick_start().run([](rank &) {
        const loopback copy;
        const pool_memory gpu(MiB);
        const host_memory host(MiB);
        start_engine(copy, gpu);
        const uint64_t others = live_pins();
        {
            const registration registered(copy.md(), host);
            ASSERT_EQ(copy.run(operation::get, host.at(), MiB, gpu.at(), 0,
                               registered.get()),
                      UCS_OK);
            ASSERT_EQ(copy.run(operation::get, host.at(), 64 * KiB, gpu.at()),
                      UCS_OK);
            EXPECT_EQ(live_pins(), others + 1);
        }
        EXPECT_TRUE(host.holds(1));
        EXPECT_EQ(live_pins(), others);
    });
}

TEST(pin, that_failed_once_is_tried_again)
{
    job().quick_start().run([](rank &) {
        const loopback copy;
        const pool_memory gpu(MiB);
        const host_memory host(2 * MiB);
        const registration registered(copy.md(), host);
        start_engine(copy, gpu);
        char *spare_page = host.at(MiB + 8 * KiB);
        spare_page -= reinterpret_cast<uintptr_t>(spare_page) % (4 * KiB);
        const auto expect_pins = [&, others = live_pins()](uint64_t count) {
            gpu.fill(1 + count);
            EXPECT_EQ(copy.run(operation::get, host.at(), MiB, gpu.at(), 0,
                               registered.get()),
                      UCS_OK);
            EXPECT_TRUE(host.holds(0, MiB, 1 + count));
            EXPECT_EQ(live_pins(), others + count);
        };
        // The kernel pins no range that has a hole.
        munmap(spare_page, 4 * KiB);
        expect_pins(0);
        ASSERT_EQ(mmap(spare_page, 4 * KiB, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
                       0),
                  spare_page);
        expect_pins(1);
    });
}

TEST(unused_operation, refuses_in_its_own_return_type)
{
    job().quick_start().run([](rank &) {
        const loopback copy;
        uct_ep_h ep = copy.ep();
        const auto pack = [](void *, void *) { return size_t{0}; };
        EXPECT_EQ(uct_ep_put_bcopy(ep, pack, nullptr, 0, 0),
                  UCS_ERR_UNSUPPORTED);
        EXPECT_EQ(uct_ep_am_bcopy(ep, 0, pack, nullptr, 0),
                  UCS_ERR_UNSUPPORTED);
        EXPECT_EQ(uct_ep_tag_eager_bcopy(ep, 0, 0, pack, nullptr, 0),
                  UCS_ERR_UNSUPPORTED);
        EXPECT_EQ(
            uct_ep_tag_rndv_zcopy(ep, 0, nullptr, 0, nullptr, 0, 0, nullptr),
            UCS_STATUS_PTR(UCS_ERR_UNSUPPORTED));
        EXPECT_EQ(uct_ep_am_short(ep, 0, 0, nullptr, 0), UCS_ERR_UNSUPPORTED);
    });
}

} // namespace
} // namespace rocm_dmabuf::test
