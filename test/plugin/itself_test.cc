// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What a worker sends to itself stays away from the NICs.

#include "support/active_message.h"
#include "support/job.h"
#include "support/nic_load.h"
#include "support/other_ucx.h"
#include "support/ucp_link.h"

#include <numeric>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t size = 4 * MiB;

uint64_t nic_bytes()
{
    const std::vector<uint64_t> bytes = bytes_by_nic();
    return std::accumulate(bytes.begin(), bytes.end(), uint64_t{0});
}

class monologue {
public:
    monologue()
        : ucp_(with_active_messages()), self_(ucp_),
          ep_(self_.connect(self_.address()))
    {
        require(self_.flush(ep_), "connect");
    }
    monologue(const monologue &) = delete;
    ~monologue() { self_.disconnect(); }

    /// With every operation. The simulator's `counter`, unless it is null, must
    /// rise by the length.
    void expect_no_nic(const memory &from, const memory &to, size_t length,
                       const char *counter)
    {
        const mapping source(ucp_, from);
        const mapping target(ucp_, to);
        const remote_region to_read(ep_, source.pack());
        const remote_region to_write(ep_, target.pack());
        const auto check = [&](const char *name, const auto &move) {
            SCOPED_TRACE(name + (" of " + std::to_string(length)));
            from.fill(0, length, ++seed_);
            const uint64_t by_nics = nic_bytes();
            const uint64_t by_engines =
                counter != nullptr ? machine_counter(counter) : 0;
            EXPECT_EQ(self_.finish(ep_, move()), UCS_OK);
            EXPECT_EQ(nic_bytes() - by_nics, 0U);
            if (counter != nullptr) {
                EXPECT_EQ(machine_counter(counter) - by_engines, length);
            }
            EXPECT_TRUE(to.holds(0, length, seed_));
        };
        check("tag", [&] {
            void *received = self_.receive(to.at(), length);
            EXPECT_EQ(self_.wait(self_.send(ep_, from.at(), length)), UCS_OK);
            return received;
        });
        check("put", [&] { return to_write.put(from.at(), length); });
        check("get", [&] { return to_read.get(to.at(), length); });
        check("active message",
              [&] { return send_active_message(from, to, length); });
    }

private:
    static link_options with_active_messages()
    {
        link_options options;
        options.more_features = UCP_FEATURE_AM;
        return options;
    }

    /// Returns the request that receives it.
    void *send_active_message(const memory &from, const memory &to,
                              size_t length)
    {
        const ucp_request_param_t plain{};
        active_message_receiver receiver(self_, 0, to.at(), length);
        EXPECT_EQ(self_.wait(ucp_am_send_nbx(ep_, 0, nullptr, 0, from.at(),
                                             length, &plain)),
                  UCS_OK);
        while (!receiver.request) {
            ucp_worker_progress(self_.get());
        }
        return *receiver.request;
    }

    context ucp_;
    worker self_;
    ucp_ep_h ep_;
    uint64_t seed_ = 0;
};

void talk_to_itself(rank & /*self*/)
{
    const pool_memory pool(size);
    const pool_memory other(size, gpu_count() - 1);
    const vmm_memory handles(size, 2);
    const host_memory host(size);
    monologue alone;
    for (const size_t length : {size_t{8}, 16 * KiB, size}) {
        const char *counter = length == size ? "gpu.bytes.d2d" : nullptr;
        alone.expect_no_nic(pool, other, length, counter);
        alone.expect_no_nic(pool, handles, length, counter);
        alone.expect_no_nic(handles, pool, length, counter);
        // Before 1.20, UCP does not say that it rates a lane for host memory.
        if (length == size || ucx_minor() >= 20) {
            alone.expect_no_nic(pool, host, length, nullptr);
            alone.expect_no_nic(host, pool, length, nullptr);
        }
    }
}

job node(const strings &options)
{
    return job()
        .view(gpu_view::all)
        .over_nic(nic_transports[0])
        .env("UCX_TLS", "all")
        .quick_start()
        .machine(options);
}

struct machine {
    const char *name;
    strings options;
};

void PrintTo(const machine &value, std::ostream *stream)
{
    *stream << value.name;
}

class message_to_itself : public testing::TestWithParam<machine> {};

INSTANTIATE_TEST_SUITE_P(
    beside, message_to_itself,
    testing::Values(machine{"one_nic", {"--nics=1"}},
                    machine{"one_fast_nic", {"--nics=1", "--nic-speed=800"}},
                    machine{"two_nics", {"--nics=2"}},
                    machine{"eight_fast_nics",
                            {"--gpus=8", "--nics=8", "--numa-nodes=2",
                             "--nic-speed=400", "--nic-api=devx"}},
                    machine{"rocm_rc",
                            {"--nics=2", "--nic-speed=400", "--nic-srq=no"}}),
    testing::PrintToStringParamName());

TEST_P(message_to_itself, takes_no_nic)
{
    const std::string name = GetParam().name;
    if (name == "eight_fast_nics" && ucx_minor() < 18) {
        GTEST_SKIP() << "these NICs take all 16 lanes of this UCX";
    }
    if (name == "rocm_rc" && ucx_minor() == 16) {
        GTEST_SKIP() << "this UCX cannot start on such a NIC with rc_verbs";
    }
    node(GetParam().options).run(talk_to_itself);
}

TEST(message_to_itself_on_older_ucx, takes_no_nic)
{
    for (const std::string &prefix : other_ucx_prefixes()) {
        node({"--nics=2", "--nic-speed=400"})
            .preload_plugin()
            .env("LD_LIBRARY_PATH", prefix + "/lib")
            .run(talk_to_itself);
    }
}

} // namespace
} // namespace rocm_dmabuf::test
