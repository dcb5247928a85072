// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// UCX_ROCM_DMABUF_SPANS, and jobs whose ranks are not alike.

#include "spans/spans.h"
#include "support/no_driver.h"
#include "support/patches.h"
#include "support/uct_link.h"
#include "uct/abi/lists.h"

#include <dlfcn.h>

namespace rocm_dmabuf::test {
namespace {

const char *const spans = "UCX_ROCM_DMABUF_SPANS";

/// Such a rank uses UCX's own keys and operations, as with no plugin.
void make_unable(rank &self, int which)
{
    if (self.index() == which) {
        setenv(spans, "no", 1);
    }
}

TEST(unable_peer, works_with_a_range_of_several_buffers_by_default)
{
    for (const int unable : {0, 1}) {
        nic_pair().run([unable](rank &self) {
            make_unable(self, unable);
            link both(self);
            const std::unique_ptr<memory> mine =
                self.index() == unable
                    ? std::unique_ptr<memory>(new pool_memory(3 * MiB))
                    : handles_of(uneven_sizes(1));
            const uint64_t before = machine_counter("nic.bytes.dmabuf");
            both.transfer_all(*mine, 1, 2 * MiB, std::nullopt);
            both.transfer_all(*mine, MiB - 1, 2, std::nullopt);
            // The able rank needs nothing of the other to read or write.
            if (unable == 1) {
                both.transfer(operation::get, *mine, 1, 2 * MiB, route::dmabuf);
                both.transfer(operation::put, *mine, 1, 2 * MiB, route::dmabuf);
            } else {
                EXPECT_GE(plugin_counter("staged_bytes") +
                              machine_counter("nic.bytes.dmabuf") - before,
                          4 * MiB);
                both.transfer(operation::put, *mine, 1, 2 * MiB,
                              route::staging);
            }
        });
    }
}

TEST(unable_peer, reads_a_key_inside_one_buffer_of_a_larger_registration)
{
    nic_pair().zero_copy().env(spans, "yes").run([](rank &self) {
        make_unable(self, 0);
        link both(self);
        const vmm_memory mine(4 * MiB, self.index() == 0 ? 1 : 4);
        const mapping whole(both.ucp, mine);
        both.transfer_all(mine, MiB + 5, MiB - 5, route::dmabuf);
    });
}

TEST(unable_peer, reads_any_range_that_one_region_can_hold)
{
    nic_pair()
        .machine({"--nic-max-mr=64M"})
        .env(spans, "yes")
        .run([](rank &self) {
            make_unable(self, 0);
            link both(self);
            both.transfer(operation::get, pool_memory(160 * MiB), 63 * MiB,
                          2 * MiB, route::dmabuf);
        });
}

TEST(unable_peer, gets_an_error_and_no_bytes_with_yes)
{
    nic_pair().env(spans, "yes").may_log(nic_errors).run([](rank &self) {
        make_unable(self, 0);
        link both(self, with_peer_errors());
        const vmm_memory mine(2 * MiB, self.index() + 1);
        mine.fill(self.index());
        const shared_window window(both, mine);
        if (self.index() == 0) {
            EXPECT_NE(both.local.finish(both.ep(),
                                        window.theirs.put(mine.at(), 2 * MiB)),
                      UCS_OK);
        }
        self.barrier();
        EXPECT_TRUE(mine.holds(self.index()));
        both.abandon();
    });
}

TEST(able_peers, move_a_range_by_dmabuf_whether_or_not_its_key_is_hidden)
{
    nic_pair().zero_copy().run([](rank &self) {
        setenv(spans, self.index() == 0 ? "yes" : "auto", 1);
        link both(self);
        both.transfer_all(*handles_of(uneven_sizes(self.index())), 1, 2 * MiB,
                          route::dmabuf);
    });
}

/// Rank 0 has host memory only, and cannot use the harness's own.
void read_from_host(rank &self)
{
    link both(self);
    constexpr size_t size = 3 * MiB;
    if (self.index() == 1) {
        const auto mine = handles_of(uneven_sizes(1));
        mine->fill(5);
        const mapping mapped(both.ucp, *mine);
        self.send(0, mapped.pack());
        EXPECT_EQ(both.local.wait(both.local.send(both.ep(), mine->at(), size)),
                  UCS_OK);
        self.barrier();
        EXPECT_EQ(plugin_counter("staged_bytes"), 0U);
        EXPECT_GE(machine_counter("nic.bytes.dmabuf"), 2 * size);
        return;
    }
    EXPECT_EQ(find_component("rocm_dmabuf"), nullptr);
    const host_memory read(size);
    const host_memory received(size);
    const remote_region theirs(both.ep(), self.receive(1));
    EXPECT_EQ(both.local.wait(theirs.get(read.at(), size)), UCS_OK);
    EXPECT_EQ(both.local.wait(both.local.receive(received.at(), size)), UCS_OK);
    EXPECT_TRUE(read.holds(5));
    EXPECT_TRUE(received.holds(5));
    self.barrier();
}

TEST(rank_without_gpu, reads_a_peers_range_by_dmabuf)
{
    for (const bool on_gpu_node : {true, false}) {
        nic_pair()
            .zero_copy()
            .may_log("transport.* not available")
            .run([on_gpu_node](rank &self) {
                if (self.index() == 0) {
                    setenv("ROCR_VISIBLE_DEVICES", "", 1);
                    if (!on_gpu_node) {
                        hide_gpu_driver();
                    }
                }
                read_from_host(self);
            });
    }
}

/// Where UCX cannot stage one range, it is refused with the same words.
void expect_staged(
    job settings, const std::string &cause,
    const std::function<void()> &prepare = [] {})
{
    const bool is_staged = ucx_minor() >= 22;
    settings
        .logs((is_staged ? "WARN .*staging through host memory"
                         : "ERROR .*cannot register") +
                  (".*spans several GPU buffers .*" + cause),
              2)
        .may_log(is_staged ? "^$" : "failed to register address")
        .run([&](rank &self) {
            prepare();
            link both(self);
            const vmm_memory mine(2 * MiB, 2);
            if (is_staged) {
                both.transfer_all(mine, 1, MiB, route::staging);
                EXPECT_EQ(plugin_counter("registrations_dmabuf"), 0U);
            } else {
                EXPECT_EQ(mapping(both.ucp, mine).status(), UCS_ERR_IO_ERROR);
            }
            both.transfer(operation::put, mine, MiB, MiB, route::dmabuf);
        });
}

TEST(staging_of_a_span, is_what_no_asks_for)
{
    expect_staged(nic_pair().env(spans, "no"), "UCX_ROCM_DMABUF_SPANS=no");
}

TEST(staging_of_a_span, remains_where_the_nic_may_match_tags)
{
    expect_staged(nic_pair().env("UCX_RC_TM_ENABLE", "y"),
                  "turn TM_ENABLE off");
}

TEST(staging_of_a_span, takes_no_registration_or_fragment_for_each_block)
{
    if (ucx_minor() < 22) {
        GTEST_SKIP() << "UCX can stage a single range from 1.22 on";
    }
    for (const operation which : {operation::get, operation::put}) {
        nic_pair()
            .env(spans, "no")
            .env("UCX_RMA_PPLN_ENABLE", "y")
            .env("UCX_RNDV_FRAG_ALLOC_COUNT", "host:1")
            .logs("WARN .*staging through host memory", 2)
            .run([which](rank &self) {
                constexpr size_t block = 72 * KiB;
                link both(self);
                const vmm_memory cache(100 * block, 4);
                cache.fill(self.index());
                const shared_window window(both, cache);
                const uint64_t before =
                    process_counter("nic.registrations.host");
                self.barrier();
                std::vector<void *> requests;
                for (size_t at = 0; self.index() == 0 && at < cache.size();
                     at += block) {
                    requests.push_back(
                        which == operation::get
                            ? window.theirs.get(cache.at(at), block, at,
                                                window.mapped.get())
                            : window.theirs.put(cache.at(at), block, at,
                                                window.mapped.get()));
                }
                for (void *request : requests) {
                    EXPECT_EQ(both.local.finish(both.ep(), request), UCS_OK);
                }
                self.barrier();
                EXPECT_TRUE(cache.holds(which == operation::get ? 1 : 0));
                EXPECT_TRUE(self.index() == 1 ||
                            plugin_counter("staged_bytes") == cache.size());
                // Each fragment is a registration of its own here.
                EXPECT_LT(process_counter("nic.registrations.host") - before,
                          5U);
                // The target's UCP registers each block that it answers with.
                EXPECT_TRUE(self.index() == 1 ||
                            plugin_counter("registrations_dmabuf") <= 4);

                // A large range still goes in fragments, and not 8 KiB at a
                // time.
                const uint64_t commands = plugin_counter("engine_commands");
                both.transfer(which, cache, 0, cache.size(), std::nullopt);
                EXPECT_LT(plugin_counter("engine_commands") - commands, 50U);
            });
    }
}

TEST(staging_of_a_span, bounces_through_vram_on_request)
{
    if (ucx_minor() < 22) {
        GTEST_SKIP() << "UCX can stage a single range from 1.22 on";
    }
    nic_pair()
        .env(spans, "no")
        .env("UCX_RMA_PPLN_ENABLE", "y")
        .env("UCX_RNDV_FRAG_MEM_TYPES", "rocm")
        .env("UCX_RNDV_FRAG_SIZE", "host:512K,rocm:1M")
        .env("UCX_RNDV_FRAG_ALLOC_COUNT", "host:16,rocm:4")
        .logs("WARN .*staging through host memory", 2)
        .run([](rank &self) {
            link both(self);
            const vmm_memory mine(12 * MiB, 4);
            both.transfer_all(mine, 0, mine.size(), std::nullopt);
            EXPECT_GE(machine_counter("nic.bytes.dmabuf"), 6 * mine.size());
            EXPECT_EQ(plugin_counter("staged_bytes"), 0U);
        });
}

void bind_libucp_to_itself()
{
    remove_imports({"ucp_rkey_pack_memh", "ucp_ep_rkey_unpack_internal"});
}

TEST(libucp_that_cannot_hide_keys, stages_unless_that_is_an_error_or_yes_is_set)
{
    const auto expect_dmabuf = [](job settings) {
        settings.zero_copy().run([](rank &self) {
            bind_libucp_to_itself();
            link both(self);
            both.transfer(operation::tag, vmm_memory(2 * MiB, 2), KiB, MiB,
                          route::dmabuf);
        });
    };
    const job bound =
        nic_pair().env("LD_BIND_NOW", "1").logs("WARN .*patches do not fit", 2);
    if (ucx_minor() >= 22) {
        expect_staged(bound, "set UCX_ROCM_DMABUF_SPANS=yes",
                      bind_libucp_to_itself);
    } else {
        expect_dmabuf(bound);
    }
    expect_dmabuf(job(bound).env(spans, "yes"));
    expect_dmabuf(job(bound).env("UCX_PROTO_ENABLE", "n"));
}

/// Gives the IB component one more transport, on a device that nobody uses.
void add_unknown_transport()
{
    namespace abi = uct::abi;
    static abi::tl added{"srd", nullptr, nullptr, {}, {}};
    added.query_devices = [](abi::md *md, abi::tl_device **list,
                             unsigned *count) {
        const auto single = reinterpret_cast<
            decltype(abi::private_symbols::uct_single_device_resource)>(
            dlsym(RTLD_DEFAULT, "uct_single_device_resource"));
        return single(md, "unused", UCT_DEVICE_TYPE_NET,
                      UCS_SYS_DEVICE_ID_UNKNOWN, list, count);
    };
    ucs_list_add_tail(
        &reinterpret_cast<abi::component *>(find_component("ib"))->tl_list,
        &added.list);
}

TEST(staging_of_a_span, remains_on_a_transport_that_is_not_known)
{
    expect_staged(nic_pair(), "cannot split the operations of srd",
                  add_unknown_transport);
}

} // namespace
} // namespace rocm_dmabuf::test
