// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The table of patches: the setting, and a UCX that some of them do not fit.

#include "support/job.h"
#include "support/patches.h"
#include "support/ucp_link.h"
#include "uct/abi/declarations.h"

#include <dlfcn.h>

namespace rocm_dmabuf::test {
namespace {

using namespace std::string_literals;

constexpr const char *setting = "UCX_ROCM_DMABUF_PATCHES";
const names all_optional(std::begin(optional_patches),
                         std::end(optional_patches));

job nic_pair()
{
    return job().ranks(2).over_nic().quick_start();
}

void transfer(rank &self, route expected)
{
    link(self).transfer_all(pool_memory(4 * MiB), 0, 4 * MiB, expected);
}

TEST(patches, all_fit_and_some_wait_for_gpu_memory)
{
    nic_pair().run([](rank &self) {
        const context host_only;
        EXPECT_EQ(patches_in_state("ready"),
                  (names{"rocr_hooks", "nic_handles", "hide_keys",
                         "rendezvous_keys", "mixed_iov"}));
        EXPECT_EQ(redirected_imports().count("ucp_rkey_pack_memh"), 0U);
        transfer(self, route::dmabuf);
        names on = patches_in_state("on");
        on.erase("in_tree_module");
        EXPECT_EQ(on.size(), 15U);
        EXPECT_EQ(redirected_imports().size(), 9U);
    });
}

class core : public testing::TestWithParam<route> {};

INSTANTIATE_TEST_SUITE_P(by, core,
                         testing::Values(route::dmabuf, route::peermem,
                                         route::staging, route::ipc),
                         testing::PrintToStringParamName());

TEST_P(core, moves_gpu_memory_with_no_call_of_libucp_redirected)
{
    job ranks = GetParam() == route::ipc ? job().ranks(2) : nic_pair();
    if (GetParam() == route::peermem) {
        ranks.machine({"--machine=old-peermem"});
    } else if (GetParam() == route::staging) {
        ranks.machine({"--machine=neither"}).logs("staging GPU memory", 2);
    }
    ranks.env(setting, "core").run([](rank &self) {
        transfer(self, GetParam());
        EXPECT_EQ(patches_in_state("off"), all_optional);
        EXPECT_EQ(redirected_imports(), names{});
    });
}

TEST(core_patches, end_a_key_when_its_memory_is_freed)
{
    job()
        .over_nic()
        .quick_start()
        .env(setting, "core")
        .logs("freed while registered", 1)
        .run([](rank &) {
            const context ucp;
            auto buffer = std::make_unique<pool_memory>(4 * MiB);
            const mapping mapped(ucp, *buffer);
            const uint64_t with_buffer = vram_in_use();
            buffer.reset();
            EXPECT_LE(vram_in_use(), with_buffer - 4 * MiB);
            EXPECT_GT(plugin_counter("registrations_revoked"), 0U);
        });
}

TEST(core_patches, let_unlike_nics_step_down_alike_until_one_is_left_out)
{
    const job unlike = nic_pair()
                           .machine({"--nics=3", "--nic-dmabuf=yes,no,yes"})
                           .env(setting, "core");
    job(unlike)
        .logs("WARN .*sim0 stages GPU memory .*leave sim1 "
              "out of UCX_NET_DEVICES",
              2)
        .run([](rank &self) {
            link(self).transfer_all(host_memory(MiB), 0, MiB, route::host);
            transfer(self, route::staging);
        });
    job(unlike).env("UCX_NET_DEVICES", "sim0:1,sim2:1").run([](rank &self) {
        transfer(self, route::dmabuf);
    });
}

class one_patch : public testing::TestWithParam<const char *> {};

INSTANTIATE_TEST_SUITE_P(of, one_patch, testing::ValuesIn(optional_patches),
                         [](const auto &info) { return info.param; });

TEST_P(one_patch, goes_off_with_those_that_need_it)
{
    std::map<std::string, names> needed_by{
        {"spans", {"reveal_keys", "hide_keys"}},
        {"ucp_queries", {"wire_up"}},
        {"reveal_keys", {"hide_keys"}},
        {"estimates", {"lane_ratings"}}};
    names off = needed_by[GetParam()];
    off.insert(GetParam());
    nic_pair().env(setting, "^"s + GetParam()).run([&](rank &self) {
        transfer(self, route::dmabuf);
        EXPECT_EQ(patches_in_state("off"), off);
        EXPECT_EQ(patches_in_state("failed"), names{});
    });
}

void expect_off(const std::string &typed, const names &off,
                const std::string &message = "")
{
    job one = job().quick_start().env(setting, typed);
    if (!message.empty()) {
        one.logs("ERROR .*UCX_ROCM_DMABUF_PATCHES " + message, 1);
    }
    one.run([&](rank &) {
        const context first;
        const context second;
        EXPECT_EQ(patches_in_state("off"), off);
    });
}

TEST(patches_setting, reads_as_people_type_it)
{
    expect_off("", {});
    expect_off(" \"Core\"\r", all_optional);
    expect_off("^Mixed-IOV, ^wire_up,", {"mixed_iov", "wire_up"});
}

TEST(patches_setting, names_what_it_cannot_do_and_does_the_rest)
{
    expect_off("mixed_iov", {}, "must be auto, core, or .*; using auto");
    expect_off(
        "^%s%n,mixed_iov", {"mixed_iov"},
        "cannot turn off '%s%n': there is no such patch; it takes spans");
    expect_off("^rocr_hooks,wire_up", {"wire_up"},
               "cannot turn off 'rocr_hooks': right bytes depend on it");
}

struct misfit {
    const char *name;
    void (*damage)();
    names failed;
    const char *reason;
    /// No part of a failed patch may have been installed.
    names untouched{};
};

void PrintTo(const misfit &value, std::ostream *stream)
{
    *stream << value.name;
}

const names own_functions{"ucp_rkey_pack_memh", "ucp_ep_rkey_unpack_internal",
                          "ucp_datatype_iov_iter_init",
                          "ucp_proto_common_get_lane_perf",
                          "ucp_proto_common_get_lane_distance"};

/// xor eax, eax; ret
const std::string does_nothing = "\x31\xc0\xc3";

const misfit misfits[] = {
    {"no_import_at_all",
     [] {
         remove_imports(own_functions);
         remove_imports({"uct_component_query", "uct_md_query_v2",
                         "ucs_topo_get_distance", "uct_iface_estimate_perf"});
     },
     {"ucp_queries", "wire_up", "reveal_keys", "hide_keys", "rendezvous_keys",
      "mixed_iov", "estimates", "lane_ratings"},
     "libucp does not import uct_component_query"},
    {"symbolic_functions",
     [] { remove_imports(own_functions); },
     {"reveal_keys", "hide_keys", "rendezvous_keys", "mixed_iov",
      "lane_ratings"},
     "libucp does not import ucp_rkey_pack_memh"},
    {"one_import_of_two",
     [] { remove_imports({"uct_md_query_v2"}); },
     {"ucp_queries", "wire_up"},
     "libucp does not import uct_md_query_v2",
     {"uct_component_query"}},
    {"one_caller_that_unpacks_directly",
     [] { call_directly("ucp_ep_rkey_unpack", "ucp_ep_rkey_unpack_internal"); },
     {"reveal_keys", "hide_keys"},
     "ucp_ep_rkey_unpack does not call the import",
     {"ucp_ep_rkey_unpack_internal"}},
    {"one_caller_that_measures_directly",
     [] {
         call_directly("ucp_proto_common_get_lane_perf",
                       "ucp_proto_common_get_lane_distance");
     },
     {"lane_ratings"},
     "ucp_proto_common_get_lane_perf does not call the import",
     {"ucp_proto_common_get_lane_perf", "ucp_proto_common_get_lane_distance"}},
    {"an_untested_release",
     [] {
         // Stores 1, 99 and 0 through its three arguments.
         replace_code(
             "libucp.", "ucp_get_version",
             "\xc7\x07\x01\0\0\0\xc7\x06\x63\0\0\0\xc7\x02\0\0\0\0\xc3"s);
     },
     {"atomic_protocols", "wire_up", "reveal_keys", "hide_keys",
      "rendezvous_keys", "lane_ratings"},
     "it has not been tested with UCX 1.99.0"},
    {"another_packed_key",
     [] { replace_code("libucp.", "ucp_rkey_dump_packed", does_nothing); },
     {"reveal_keys", "hide_keys", "rendezvous_keys"},
     "UCP's packed key has an unknown layout",
     {"ucp_rkey_pack_memh", "ucp_ep_rkey_unpack_internal"}},
    {"another_iterator",
     [] {
         replace_code("libucp.", "ucp_datatype_iov_iter_init", does_nothing);
     },
     {"mixed_iov"},
     "UCP's iterator of data has an unknown layout",
     {"ucp_datatype_iov_iter_init"}},
    {"another_atomic_request",
     [] {
         static_cast<uct::abi::am_handler *>(
             dlsym(RTLD_DEFAULT, "ucp_am_handler_UCP_AM_ID_ATOMIC_REQ"))
             ->tracer = reinterpret_cast<void *>(+[] {});
     },
     {"atomic_handler"},
     "UCP's atomic request has an unknown layout"},
};

class a_libucp : public testing::TestWithParam<misfit> {};

INSTANTIATE_TEST_SUITE_P(with, a_libucp, testing::ValuesIn(misfits),
                         testing::PrintToStringParamName());

TEST_P(a_libucp, is_reported_once_and_moves_the_right_bytes)
{
    const misfit &tried = GetParam();
    nic_pair()
        .env("LD_BIND_NOW", "1")
        .may_log("UCP API version is incompatible")
        .logs("WARN .*these patches do not fit this UCX.*"s + tried.reason, 2)
        .run([&](rank &self) {
            tried.damage();
            transfer(self, route::dmabuf);
            transfer(self, route::dmabuf);
            EXPECT_EQ(patches_in_state("failed"), tried.failed);
            for (const std::string &each : tried.untouched) {
                EXPECT_EQ(redirected_imports().count(each), 0U) << each;
            }
        });
}

TEST(a_libucp_that_does_not_fit, is_quiet_once_those_patches_are_turned_off)
{
    nic_pair()
        .env("LD_BIND_NOW", "1")
        .env(setting, "^reveal_keys,rendezvous_keys,mixed_iov,lane_ratings")
        .run([](rank &self) {
            remove_imports(own_functions);
            transfer(self, route::dmabuf);
        });
}

TEST(a_libucp_that_does_not_fit, is_quiet_in_a_job_with_no_gpu_memory)
{
    nic_pair().env("LD_BIND_NOW", "1").run([](rank &self) {
        remove_imports(own_functions);
        link(self).transfer_all(host_memory(MiB), 0, MiB, route::host);
        EXPECT_NE(patches_in_state("failed"), names{});
    });
}

TEST(an_rdma_module_with_other_handles, stages_gpu_memory)
{
    nic_pair()
        .logs("WARN .*nic_handles \\(an RDMA memory handle has an unknown", 2)
        .logs("WARN .*stages GPU memory through the host", 2)
        .run([](rank &self) {
            // The check fails, and the module then works as before.
            uct_component_h *list = nullptr;
            unsigned count = 0;
            uct_query_components(&list, &count);
            uct_release_component_list(list);
            const std::string usual = replace_code(
                "libuct_ib.", "uct_ib_verbs_mkey_pack", does_nothing);
            {
                const context checked;
            }
            replace_code("libuct_ib.", "uct_ib_verbs_mkey_pack", usual);
            transfer(self, route::staging);
            EXPECT_EQ(patches_in_state("failed"), names{"nic_handles"});
        });
}

} // namespace
} // namespace rocm_dmabuf::test
