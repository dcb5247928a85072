// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Where rocm_rc is offered, and what a job hears where nothing is zero-copy.

#include "rc/loopback.h"
#include "support/job_folder.h"

#include <set>

namespace rocm_dmabuf::test {
namespace {

constexpr size_t large = 4 * MiB;
const char *const setting = "UCX_ROCM_DMABUF_RC";

/// The devices of the endpoint's lanes of that transport.
std::set<std::string> lanes_of(ucp_ep_h ep, const std::string &transport)
{
    std::array<ucp_transport_entry_t, 64> entries{};
    ucp_ep_attr_t attr{};
    attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
    attr.transports = {entries.data(), entries.size(), sizeof(entries[0])};
    require(ucp_ep_query(ep, &attr), "ucp_ep_query");
    std::set<std::string> devices;
    for (unsigned i = 0; i < attr.transports.num_entries; ++i) {
        if (entries[i].transport_name == transport) {
            devices.insert(entries[i].device_name);
        }
    }
    return devices;
}

job any_transport()
{
    return job().ranks(2).over_nic().quick_start().env("UCX_TLS",
                                                       "^sm,tcp,rocm_ipc");
}

TEST(automatic, offers_it_only_where_ucx_has_no_rc)
{
    if (ucx_minor() == 16) {
        GTEST_SKIP() << "this UCX cannot start on such a NIC with rc_verbs";
    }
    any_transport()
        .machine({"--nics=2", "--nic-srq=yes,no"})
        .run([](rank &self) {
            gpu_link both(self);
            EXPECT_EQ(lanes_of(both.ep(), "rocm_rc"),
                      std::set<std::string>{"sim1:1"});
            for (const int gpu : {0, 1}) {
                const growth nearest("nic" + std::to_string(gpu) +
                                     ".bytes.dmabuf");
                both.transfer_all(pool_memory(large, gpu), 0, large,
                                  route::dmabuf);
                EXPECT_GE(nearest(), 2 * 3 * large);
            }
        });
}

TEST(automatic, gives_no_lane_to_a_job_that_has_only_linked_rocr)
{
    pollara_pair().run([](rank &self) {
        link both(self);
        EXPECT_TRUE(lanes_of(both.ep(), "rocm_rc").empty());
        both.transfer_all(host_memory(large), 0, large, std::nullopt);
    });
}

TEST(automatic, shows_in_ucx_info_and_keeps_its_settings)
{
    if (sanitized) {
        GTEST_SKIP() << "ucx_info has no sanitizer";
    }
    if (ucx_minor() == 16) {
        GTEST_SKIP() << "this ucx_info tries rc_verbs on such a NIC";
    }
    on_pollara()
        .logs("Transport: rocm_rc$", 1)
        .output_of({ucx_program("ucx_info"), "-d"});
    on_pollara()
        .env(setting, "no")
        .logs("rocm_rc", 0)
        .output_of({ucx_program("ucx_info"), "-d"});
    on_pollara()
        .env("UCX_IB_SL", "3")
        .logs("^UCX_ROCM_RC_SL=3$", 1)
        .output_of({ucx_program("ucx_info"), "-c"});
}

TEST(yes, carries_host_memory_on_any_nic_even_with_no_gpu)
{
    for (const char *gpus : {"--gpus=0", "--gpus=1"}) {
        any_transport().machine({gpus}).env(setting, "yes").run([](rank &self) {
            link both(self, handling_errors());
            EXPECT_EQ(lanes_of(both.ep(), "rocm_rc"),
                      std::set<std::string>{"sim0:1"});
            const host_memory mine(large);
            for (const size_t size : {1, 64, 65, 9000}) {
                both.transfer_all(mine, 7, size, std::nullopt);
            }
            // rc_verbs cannot carry a message where errors are handled.
            const growth by_rdma("nic.rdma_bytes");
            both.transfer(operation::tag, mine, 0, large, std::nullopt);
            EXPECT_GE(by_rdma(), large);
        });
    }
}

TEST(nic_that_pins, registers_gpu_memory_once)
{
    for (job each : {pollara_pair(), any_transport()
                                         .machine({"--nic-driver=bnxt_en"})
                                         .env(setting, "yes")}) {
        each.may_log(cost_of_pinning).run([](rank &self) {
            gpu_link both(self);
            const vmm_memory mine(large);
            both.transfer_all(mine, 0, MiB, route::dmabuf);
            const vmm_memory more(large);
            self.barrier();
            const growth registered("nic.registered_bytes");
            self.barrier();
            const mapping mapped(both.ucp, more);
            self.barrier();
            EXPECT_EQ(registered(), 2 * large);
            self.barrier();
        });
    }
}

// UCP would abort, for lack of room in its address.
TEST(many_nics, get_it_as_far_as_ucp_has_room)
{
    pollara_pair()
        .machine({"--nics=14"})
        .logs("sim8 stages .* no room for rocm_rc .* at most 11 NICs", 2)
        .env("UCX_TLS", "^tcp,rocm_ipc,rc_verbs")
        .run([](rank &self) {
            gpu_link both(self);
            EXPECT_EQ(lanes_of(both.ep(), "rocm_rc").size(), 8U);
            both.transfer_all(vmm_memory(large), 0, large, route::dmabuf);
        });
}

struct cause {
    const char *name;
    strings machine;
    const char *variable;
    const char *value;
    const char *warning;
};

void PrintTo(const cause &value, std::ostream *stream)
{
    *stream << value.name;
}

class only_datagrams : public testing::TestWithParam<cause> {};

INSTANTIATE_TEST_SUITE_P(
    since, only_datagrams,
    testing::Values(
        cause{"it_is_off",
              {},
              setting,
              "no",
              "shared receive queue, and UCX_ROCM_DMABUF_RC=no. Remedy: unset"},
        cause{"tls_lacks_it",
              {},
              "UCX_TLS",
              "ud,rocm_copy",
              "shared receive queue, .*Remedy: have UCX_TLS include ud and "
              "rocm_rc"},
        cause{"tls_lacks_rc",
              {"--nic-srq=yes"},
              "UCX_TLS",
              "^rc,sm,tcp,rocm_ipc",
              "only datagram .*Remedy: add rc or dc to UCX_TLS"},
        cause{"it_gets_no_queue_pair",
              {"--fault=ibv_create_comp_channel:count=1"},
              setting,
              "auto",
              "the NIC gave rocm_rc no RC queue pair"}),
    testing::PrintToStringParamName());

TEST_P(only_datagrams, give_one_warning_and_show_in_the_metrics)
{
    const job_folder folder;
    pollara_pair()
        .machine(GetParam().machine)
        .env(GetParam().variable, GetParam().value)
        .env("UCX_ROCM_DMABUF_METRICS_DIR", folder.path)
        .logs(std::string("WARN .*sim0 stages GPU memory .*") +
                  GetParam().warning,
              2)
        .run([&](rank &self) {
            gpu_link both(self);
            const pool_memory mine(large);
            both.transfer(operation::put, mine, 0, large, route::staging);
            both.transfer_all(mine, 0, large, std::nullopt);
            EXPECT_EQ(machine_counter("nic.rdma_bytes"), 0U);
            EXPECT_TRUE(eventually([&] {
                std::string text;
                for (const auto &file :
                     std::filesystem::directory_iterator(folder.path)) {
                    text += file.path().extension() == ".prom"
                                ? content_of(file.path())
                                : "";
                }
                return count_lines(
                           text,
                           R"(nic_path_info.*nic="sim0",path="staging"\} 1)") ==
                       2;
            }));
        });
}

} // namespace
} // namespace rocm_dmabuf::test
