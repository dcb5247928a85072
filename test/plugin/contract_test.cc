// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What rocm_copy owes its caller beside the bytes.

#include "plugin/loopback.h"
#include "support/job.h"

namespace rocm_dmabuf::test {
namespace {

bool is_pinned(const void *address)
{
    hsa_amd_pointer_info_t info{};
    info.size = sizeof(info);
    hsa_amd_pointer_info(address, &info, nullptr, nullptr, nullptr);
    return info.type == HSA_EXT_POINTER_TYPE_LOCKED;
}

TEST(pin, ends_with_its_registration_however_many_shared_its_page)
{
    job().quick_start().run([](rank &) {
        const loopback copy;
        const pool_memory gpu(MiB);
        const host_memory host(MiB);
        gpu.fill(1);
        {
            const registration registered(copy.md(), host);
            ASSERT_EQ(copy.run(operation::get, host.at(), MiB, gpu.at(), 0,
                               registered.get()),
                      UCS_OK);
            // A page has 2,048 odd addresses.
            for (int i = 0; i < 2100; ++i) {
                ASSERT_EQ(
                    copy.run(operation::get, host.at(), 64 * KiB, gpu.at()),
                    UCS_OK);
            }
            EXPECT_TRUE(is_pinned(host.at(MiB / 2)));
        }
        EXPECT_TRUE(host.holds(1));
        EXPECT_FALSE(is_pinned(host.at(MiB / 2)));
        EXPECT_FALSE(is_pinned(host.at(8 * KiB)));
    });
}

TEST(pin, that_failed_once_is_tried_again)
{
    job().quick_start().run([](rank &) {
        const loopback copy;
        const pool_memory gpu(MiB);
        const host_memory host(MiB);
        const registration registered(copy.md(), host);
        inject_fault("hsa_amd_memory_lock:count=1");
        for (const bool pinned : {false, true}) {
            gpu.fill(pinned ? 1 : 2);
            EXPECT_EQ(copy.run(operation::get, host.at(), MiB, gpu.at(), 0,
                               registered.get()),
                      UCS_OK);
            EXPECT_TRUE(host.holds(pinned ? 1 : 2));
            EXPECT_EQ(is_pinned(host.at(MiB / 2)), pinned);
        }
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
