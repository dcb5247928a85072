// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// A peer that has no ROCm transport, and GPU memory that it has no key for.

#include "spans/spans.h"
#include "support/no_driver.h"
#include "support/uct_link.h"

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 3 * MiB;

struct way {
    const char *name;
    const char *transports;
    const char *machine;
    size_t handles;
};

void PrintTo(const way &value, std::ostream *stream)
{
    *stream << value.name;
}

const way ways[] = {{"span", "rc", "--bar=small", 3},
                    {"span_beside_cma", "rc,sm", "--bar=small", 3},
                    {"span_beside_tcp", "rc,tcp", "--bar=small", 3},
                    {"nic_without_path", "rc", "--nic-dmabuf=no", 1},
                    {"sm_without_cma", "posix", "--bar=small", 1},
                    {"sm", "sm", "--bar=small", 1},
                    {"tcp", "tcp", "--bar=small", 1}};

/// The other rank loses the plugin and the GPU's driver.
std::unique_ptr<memory> memory_of(const rank &self, int owner,
                                  const char *transports, size_t handles)
{
    if (self.index() == owner) {
        return std::make_unique<vmm_memory>(size, handles);
    }
    setenv("UCX_ROCM_DMABUF_ENABLE", "n", 1);
    setenv("UCX_TLS", transports, 1);
    hide_gpu_driver();
    return std::make_unique<host_memory>(size);
}

class peer_without_rocm : public testing::TestWithParam<way> {
protected:
    using body = std::function<void(link &, const memory &)>;

    static bool has_nic_path() { return GetParam().handles > 1; }

    static bool has_cma()
    {
        return std::strstr(GetParam().transports, "sm") != nullptr;
    }

    /// Beside cma, UCX before 1.18 has the receiver ask for the bytes.
    static bool is_direct(int owner)
    {
        return has_nic_path() &&
               (owner == 0 || ucx_minor() >= 18 || !has_cma());
    }

    /// Debian 13's UCX has assertions. One of them wants a receiver's key
    /// whole.
    static bool keeps_receivers_key()
    {
        return has_in_tree_module() && ucx_minor() < 22;
    }

    /// Over TCP, the receiver of an active message sends its key.
    static bool can_receive_active_messages()
    {
        return !keeps_receivers_key() || GetParam().name != std::string("tcp");
    }

    static job pair()
    {
        job settings = job().ranks(2).quick_start().timeout(30);
        if (std::strstr(GetParam().transports, "tcp") != nullptr) {
            settings.over_tcp();
        }
        if (GetParam().transports[0] == 'r') {
            settings.over_nic()
                .env("UCX_NET_DEVICES", "sim0:1,lo")
                .may_log("network device 'lo' is not available");
        }
        return settings.machine({GetParam().machine})
            .env("UCX_TLS", GetParam().transports + std::string(",rocm_copy"))
            .env("UCX_WARN_UNUSED_ENV_VARS", "n")
            .may_log("staging GPU memory through the host");
    }

    static void run(job settings, int owner, const body &both_ranks)
    {
        settings.run([&](rank &self) {
            const auto mine = memory_of(self, owner, GetParam().transports,
                                        GetParam().handles);
            link_options options;
            options.more_features = UCP_FEATURE_AM;
            link both(self, options);
            both_ranks(both, *mine);
        });
    }
};

INSTANTIATE_TEST_SUITE_P(over, peer_without_rocm, testing::ValuesIn(ways),
                         testing::PrintToStringParamName());

/// Checks which way the owner's memory was read or written in `move`.
void expect_route(link &both, int owner, bool is_direct,
                  const std::function<void()> &move)
{
    const bool is_owner = both.self.index() == owner;
    const uint64_t staged = is_owner ? plugin_counter("staged_bytes") : 0;
    const uint64_t direct = machine_counter("nic.bytes.dmabuf");
    both.self.barrier();
    move();
    if (is_owner) {
        EXPECT_EQ(plugin_counter("staged_bytes") - staged,
                  is_direct ? 0 : size);
        EXPECT_EQ(machine_counter("nic.bytes.dmabuf") - direct,
                  is_direct ? size : 0);
    }
    both.self.barrier();
}

TEST_P(peer_without_rocm, exchanges_tagged_messages)
{
    for (const int owner : {0, 1}) {
        run(pair(), owner, [owner](link &both, const memory &mine) {
            for (const size_t length : {size_t{8}, 20 * KiB, 300 * KiB}) {
                both.transfer(operation::tag, mine, MiB - 4, length,
                              std::nullopt);
            }
            expect_route(both, owner, is_direct(owner), [&] {
                both.transfer(operation::tag, mine, 0, size, std::nullopt);
            });
        });
    }
}

TEST_P(peer_without_rocm, exchanges_active_messages)
{
    for (const int owner : {0, 1}) {
        if (owner == 1 && !can_receive_active_messages()) {
            continue;
        }
        run(pair(), owner, [owner](link &both, const memory &mine) {
            mine.fill(both.self.index());
            expect_route(both, owner, is_direct(owner),
                         [&] { move_active_message(both, mine); });
            EXPECT_TRUE(mine.holds(0));
        });
    }
}

TEST_P(peer_without_rocm, sends_to_a_receiver_that_asks_for_the_bytes)
{
    if (has_nic_path() && !has_cma()) {
        GTEST_SKIP() << "the receiver keeps its key for peers with the plugin";
    }
    if (keeps_receivers_key()) {
        GTEST_SKIP() << "this UCX does not let the receiver drop its key";
    }
    run(pair().env("UCX_RNDV_SCHEME", "put_zcopy"), 1,
        [](link &both, const memory &mine) {
            expect_route(both, 1, false, [&] {
                both.transfer(operation::tag, mine, 0, size, std::nullopt);
            });
        });
}

TEST_P(peer_without_rocm, is_the_target_of_puts_and_gets)
{
    if (ucx_minor() >= 23 && !has_nic_path()) {
        GTEST_SKIP() << "this UCP asks the target to fetch a large put";
    }
    run(pair(), 0, [](link &both, const memory &mine) {
        for (const operation which : {operation::put, operation::get}) {
            expect_route(both, 0, has_nic_path(), [&] {
                both.transfer(which, mine, 0, size, std::nullopt);
            });
        }
    });
}

TEST_P(peer_without_rocm, is_told_why_it_cannot_put_or_get)
{
    if (!can_receive_active_messages()) {
        GTEST_SKIP() << "this UCX cannot send the message that comes first";
    }
    run(pair().logs("cannot find remote protocol.* (put|get).* rocm", 2), 1,
        [](link &both, const memory &mine) {
            // Older releases say so only once the endpoint has been answered.
            move_active_message(both, mine);
            mine.fill(both.self.index());
            const shared_window window(both, mine);
            if (both.self.index() == 0) {
                EXPECT_NE(both.local.wait(window.theirs.put(mine.at(), size)),
                          UCS_OK);
                EXPECT_NE(both.local.wait(window.theirs.get(mine.at(), size)),
                          UCS_OK);
            }
            both.self.barrier();
            EXPECT_TRUE(mine.holds(both.self.index()));
        });
}

TEST(peer_with_rocm_copy_alone, keeps_ucps_pipeline)
{
    job()
        .ranks(2)
        .machine({"--nics=0"})
        .env("UCX_TLS", "sm,self,rocm_copy")
        .quick_start()
        .run([](rank &self) {
            if (find_component("cma") == nullptr) {
                skip_job("needs cross-memory attach");
            }
            link both(self);
            both.transfer(operation::tag, pool_memory(size), 0, size,
                          route::staging);
            EXPECT_LE(plugin_counter("engine_commands"), size / (256 * KiB));
        });
}

// Its key is empty too, but rocm_copy needs the address.
TEST(message_to_itself, still_goes_from_gpu_to_gpu)
{
    for (const char *scheme : {"auto", "get_zcopy", "put_zcopy"}) {
        job().quick_start().env("UCX_RNDV_SCHEME", scheme).run([&](rank &) {
            const context ucp;
            worker self(ucp);
            ucp_ep_h ep = self.connect(self.address());
            const pool_memory on_gpu(size);
            const host_memory on_host(size);
            const pool_memory to(size);
            // Otherwise UCP has no rendezvous for it, and sends it eagerly.
            const bool host_has_rendezvous = scheme == std::string("auto") ||
                                             find_component("cma") != nullptr;
            uint64_t seed = 0;
            for (const memory *from :
                 std::array<const memory *, 2>{&on_gpu, &on_host}) {
                from->fill(++seed);
                const uint64_t commands = plugin_counter("engine_commands");
                void *received = self.receive(to.at(), size);
                EXPECT_EQ(self.wait(self.send(ep, from->at(), size)), UCS_OK);
                EXPECT_EQ(self.wait(received), UCS_OK);
                EXPECT_TRUE(to.holds(seed));
                EXPECT_EQ(plugin_counter("engine_commands") - commands,
                          from == &on_gpu || host_has_rendezvous ? 1U : 0U);
            }
            self.disconnect();
        });
    }
}

TEST(message_from_a_span, goes_by_dmabuf_with_any_scheme)
{
    // TCP could write to an address that passed as host memory.
    const job both_kinds = nic_pair()
                               .over_tcp()
                               .env("UCX_NET_DEVICES", "sim0:1,lo")
                               .env("UCX_TLS", "rc,tcp,rocm_copy");
    for (const char *scheme : {"get_zcopy", "put_zcopy"}) {
        for (const bool peer_errors : {false, true}) {
            job(both_kinds).env("UCX_RNDV_SCHEME", scheme).run([&](rank &self) {
                link both(self, {peer_errors});
                for (const size_t handles : {1, 3}) {
                    both.transfer(
                        operation::tag,
                        vmm_memory(size, self.index() == 0 ? 3 : handles), 0,
                        size, route::dmabuf);
                }
            });
        }
    }
}

} // namespace
} // namespace rocm_dmabuf::test
