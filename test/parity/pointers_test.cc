// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Addresses in a peer's GPU memory. Engine copies stand in for the kernels that
// would use them.

#include "share/ipc_pair.h"
#include "util/shared_library.h"

namespace rocm_dmabuf::test {
namespace {

class pointed_to : public memory {
public:
    pointed_to(void *address, size_t size, bool by_cpu = false)
        : memory(size, by_cpu ? no_gpu : 0)
    {
        base_ = static_cast<char *>(address);
    }
};

constexpr size_t skipped = 4099;
constexpr size_t length = 100 * KiB;

void share_by_pointer(link &both, const memory &lent, bool by_cpu)
{
    rank &self = both.self;
    lent.fill(1);
    if (self.index() == 1) {
        const mapping mapped(both.ucp, lent.at(8 * KiB), lent.size() - 8 * KiB);
        self.send(0, mapped.pack());
        self.barrier();
        EXPECT_TRUE(lent.holds(8 * KiB + skipped, length, 2));
        EXPECT_TRUE(lent.holds(0, 8 * KiB + skipped, 1));
        return;
    }
    {
        const remote_region region(both.ep(), self.receive(1));
        void *address = nullptr;
        require(
            ucp_rkey_ptr(region.key(), region.address() + skipped, &address),
            "ucp_rkey_ptr");
        const pointed_to theirs(address, length, by_cpu);
        EXPECT_TRUE(theirs.holds(0, length, 1, 8 * KiB + skipped));
        theirs.fill(2);
        EXPECT_EQ(ucp_rkey_ptr(region.key(), region.address() + GiB, &address),
                  UCS_ERR_INVALID_ADDR);
    }
    self.barrier();
}

TEST(rkey_ptr, leads_to_the_peers_bytes)
{
    for (const gpu_view view : all_views) {
        quick_pair().view(view).run([](rank &self) {
            link both(self);
            share_by_pointer(both, pool_memory(4 * MiB), false);
            share_by_pointer(both, fragment_memory(256 * KiB), false);
            share_by_pointer(both, vmm_memory(4 * MiB), false);
            EXPECT_EQ(plugin_counter("ipc_bytes"), 0U);
        });
    }
}

TEST(rkey_ptr, serves_the_cpu_if_the_bar_is_large)
{
    quick_pair().machine({"--bar=large"}).run([](rank &self) {
        link both(self);
        share_by_pointer(both, fragment_memory(256 * KiB), true);
        EXPECT_EQ(machine_counter("gpu.evicted_bytes"), 0U);
    });
}

TEST(rkey_ptr, refuses_several_buffers_and_a_stale_key)
{
    quick_pair().run([](rank &self) {
        ipc_side side(self);
        if (!side.pair_up()) {
            const vmm_memory several(4 * MiB, 2);
            const auto registered = side.offer(several);
            side.offer(pool_memory(4 * MiB));
            self.barrier();
            self.barrier();
            return;
        }
        remote_buffer several(side.sharing, self, 1);
        remote_buffer freed(side.sharing, self, 1);
        self.barrier();
        void *address = nullptr;
        EXPECT_EQ(several.key.pointer_to(several.address, address),
                  UCS_ERR_UNSUPPORTED);
        EXPECT_EQ(freed.key.pointer_to(freed.address, address),
                  UCS_ERR_INVALID_ADDR);
        self.barrier();
    });
}

/// Rank 1 lends a buffer and frees it. Rank 0 takes hold of it, and is called
/// back after the free, when it must let go.
using hold = std::function<std::function<void()>(ipc_side &)>;

void outlive_the_free(const hold &take_hold)
{
    quick_pair()
        .env("UCX_ROCM_IPC_CACHE_IPC_HANDLES", "n")
        .logs("WARN .*has not let go of freed GPU memory", 1)
        .run([&](rank &self) {
            ipc_side side(self);
            if (side.pair_up()) {
                const auto let_go = take_hold(side);
                self.barrier();
                self.barrier();
                let_go();
                EXPECT_TRUE(eventually(
                    [] { return plugin_counter("ipc_mapped_bytes") == 0; }));
                self.barrier();
                return;
            }
            uint64_t while_held = 0;
            {
                const pool_memory lent(64 * MiB);
                lent.fill(0, MiB, 1);
                const auto registered = side.offer(lent);
                self.barrier();
                while_held = vram_in_use();
            }
            EXPECT_GT(vram_in_use(), while_held - 32 * MiB);
            self.barrier();
            self.barrier();
            EXPECT_LT(vram_in_use(), while_held - 32 * MiB);
        });
}

TEST(rkey_ptr, stays_mapped_until_its_key_is_released)
{
    outlive_the_free([](ipc_side &side) {
        auto theirs = std::make_shared<std::optional<remote_buffer>>();
        remote_buffer &buffer = theirs->emplace(side.sharing, side.self, 1);
        void *address = nullptr;
        require(buffer.key.pointer_to(buffer.address, address), "uct_rkey_ptr");
        side.ipc.disconnect();
        return [theirs, address] {
            EXPECT_TRUE(pointed_to(address, MiB).holds(1));
            theirs->reset();
        };
    });
}

TEST(device_api, gives_kernels_what_ucxs_headers_expect)
{
    ucs_status_t (*get_endpoint)(uct_ep_h, void **) = nullptr;
    ucs_status_t (*pack)(uct_md_h, uct_mem_h, uct_rkey_t, ptrdiff_t *,
                         void **) = nullptr;
    void (*release)(uct_md_h, void *) = nullptr;
    const shared_library ucx = shared_library::global();
    if (!ucx.bind("uct_md_mem_elem_release", release)) {
        GTEST_SKIP() << "needs the device API of UCX 1.23";
    }
    ucx.require("uct_ep_get_device_ep", get_endpoint);
    ucx.require("uct_md_mem_elem_pack", pack);
    outlive_the_free([&](ipc_side &side) {
        uct_iface_attr_t attr{};
        require(uct_iface_query(side.ipc.iface(), &attr), "uct_iface_query");
        EXPECT_NE(attr.cap.flags & UCS_BIT(55), 0U)
            << "UCT_IFACE_FLAG_DEVICE_EP";
        void *endpoint = nullptr;
        require(get_endpoint(side.ipc.ep(), &endpoint), "uct_ep_get_device_ep");
        EXPECT_EQ(pointed_to(endpoint, 4).load(0, 4) & 0xff, 3U)
            << "UCT_DEVICE_TL_ROCM_IPC";

        const remote_buffer theirs(side.sharing, side.self, 1);
        ptrdiff_t offset = 0;
        void *handle = nullptr;
        require(pack(side.sharing.get(), nullptr, theirs.key.get(), &offset,
                     &handle),
                "uct_md_mem_elem_pack");
        return [=, md = side.sharing.get(), address = theirs.address + offset] {
            EXPECT_TRUE(pointed_to(address + skipped, length)
                            .holds(0, length, 1, skipped));
            release(md, handle);
        };
    });
}

} // namespace
} // namespace rocm_dmabuf::test
