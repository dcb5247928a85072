// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// rocm_rc is to connect, and to find peers, as UCX's rc_verbs does.

#include "rc/loopback.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>

namespace {

/// What this process has last asked of a connected queue pair.
ibv_qp_attr asked;

} // namespace

extern "C" int ibv_modify_qp(ibv_qp *qp, ibv_qp_attr *attributes, int mask)
{
    static const auto modify = reinterpret_cast<decltype(&ibv_modify_qp)>(
        dlsym(RTLD_NEXT, "ibv_modify_qp"));
    static const auto query = reinterpret_cast<decltype(&ibv_query_qp)>(
        dlsym(RTLD_NEXT, "ibv_query_qp"));
    const int result = modify(qp, attributes, mask);
    if (result == 0 && attributes->qp_state == IBV_QPS_RTS &&
        std::getenv("ROCM_DMABUF_TEST_WATCH_QP") != nullptr) {
        ibv_qp_init_attr ignored;
        query(qp, &asked, 0, &ignored);
    }
    return result;
}

namespace rocm_dmabuf::test {
namespace {

using figures = std::map<std::string, int>;

figures figures_of(const ibv_qp_attr &pair)
{
    const ibv_ah_attr &path = pair.ah_attr;
    figures all{{"partition", pair.pkey_index},
                {"mtu", pair.path_mtu},
                {"timeout", pair.timeout},
                {"retries", pair.retry_cnt},
                {"reads", pair.max_rd_atomic},
                {"served", pair.max_dest_rd_atomic},
                {"level", path.sl},
                {"global", path.is_global},
                {"class", path.grh.traffic_class}};
    if (path.is_global != 0) {
        all.insert(
            {{"gid", path.grh.sgid_index}, {"hops", path.grh.hop_limit}});
    }
    return all;
}

struct network {
    const char *name;
    strings machine;
    strings settings;
    /// Some of what both must come to.
    figures expected;
    int since_minor = 16;
};

void PrintTo(const network &value, std::ostream *stream)
{
    *stream << value.name;
}

const strings roce{"--nic-link-layer=ethernet"};

std::vector<network> networks()
{
    return {
        {"infiniband", {}, {}, {{"global", 0}, {"class", 0}, {"timeout", 18}}},
        {"partition",
         {},
         {"UCX_IB_PKEY=0x1", "UCX_IB_SL=5"},
         {{"partition", 1}, {"level", 5}}},
        {"global_infiniband",
         {},
         {"UCX_IB_IS_GLOBAL=y", "UCX_IB_GID_INDEX=1", "UCX_IB_HOP_LIMIT=9"},
         {{"gid", 1}, {"hops", 9}}},
        {"limits",
         {},
         {"UCX_RC_TIMEOUT=10ms", "UCX_RC_RETRY_COUNT=3",
          "UCX_RC_MAX_RD_ATOMIC=4", "UCX_IB_PATH_MTU=1024"},
         {{"timeout", 11},
          {"retries", 3},
          {"reads", 4},
          {"mtu", IBV_MTU_1024}}},
        {"no_timeout", {}, {"UCX_RC_TIMEOUT=inf"}, {{"timeout", 0}}},
        {"roce", roce, {}, {{"gid", 3}, {"class", 106}}},
        {"roce_of_ionic",
         {"--machine=mi355x-pollara", "--nic-srq=yes"},
         {},
         {{"gid", 1}}},
        {"roce_v1", roce, {"UCX_IB_GID_INDEX=2"}, {{"gid", 2}, {"class", 0}}},
        {"class_by_the_nearest_name",
         roce,
         {"UCX_IB_TRAFFIC_CLASS=41", "UCX_RC_TRAFFIC_CLASS=104"},
         {{"class", 104}}},
        {"subnet_excluded",
         roce,
         {"UCX_IB_ROCE_SUBNETS=^127.0.0.0/8",
          "UCX_IB_ROCE_REACHABILITY_MODE=all"},
         {{"gid", 1}},
         19},
        {"no_route", roce, {"UCX_IB_GID_INDEX=1"}, {{"gid", 1}}, 19},
    };
}

job on(const network &given)
{
    job alone = job()
                    .over_nic()
                    .quick_start()
                    .machine(given.machine)
                    .may_log(cost_of_pinning)
                    .env("UCX_ROCM_DMABUF_RC", "yes")
                    .env("ROCM_DMABUF_TEST_WATCH_QP", "1");
    for (const std::string &setting : given.settings) {
        const size_t equals = setting.find('=');
        alone.env(setting.substr(0, equals), setting.substr(equals + 1));
    }
    return ucx_minor() >= given.since_minor
               ? alone
               : alone.skip("this UCX has no such setting");
}

class connection : public testing::TestWithParam<network> {};

INSTANTIATE_TEST_SUITE_P(on, connection, testing::ValuesIn(networks()),
                         testing::PrintToStringParamName());

TEST_P(connection, has_the_attributes_of_rc_verbs)
{
    on(GetParam()).run([](rank &) {
        const loopback loop(MiB);
        const figures ours = figures_of(asked);
        EXPECT_EQ(loop.link.run(operation::get, loop.here.bytes.at(), MiB,
                                loop.there.bytes.at(), loop.there.key.get(),
                                loop.here.handle.get()),
                  UCS_OK);
        EXPECT_TRUE(loop.here.bytes.holds(2));
        for (const auto &[name, value] : GetParam().expected) {
            EXPECT_EQ(ours.at(name), value) << name;
        }

        asked = {};
        const domain of_ucx("ib", "sim0");
        transport rc_verbs(of_ucx, "rc_verbs", "sim0:1");
        rc_verbs.connect_to_itself();
        EXPECT_EQ(ours, figures_of(asked));
        EXPECT_EQ(loop.link.reaches(loop.link.address()),
                  rc_verbs.reaches(rc_verbs.address()));
    });
}

/// Whether sim0 reaches sim1, which has a setting of its own.
void expect_reach(bool expected, const char *name = "UCX_IB_SL",
                  const char *value = "0")
{
    for (const auto &[component, kind] :
         {std::pair("rocm_dmabuf_rc", "rocm_rc"), {"ib", "rc_verbs"}}) {
        const domain first(component, "sim0");
        const transport own(first, kind, "sim0:1");
        setenv(name, value, 1);
        const domain second(component, "sim1");
        const transport peer(second, kind, "sim1:1");
        unsetenv(name);
        // An older rc_verbs claims to reach GIDs of another kind too.
        if (kind == std::string("rc_verbs") && ucx_minor() < 19 &&
            name == std::string("UCX_IB_GID_INDEX")) {
            continue;
        }
        EXPECT_EQ(own.reaches(peer.address()), expected)
            << kind << ", " << name << "=" << value;
    }
}

TEST(peer, is_reached_where_rc_verbs_reaches_it)
{
    const auto two = [](const char *layers, const strings &settings = {}) {
        return on({"",
                   {"--nics=2", std::string("--nic-link-layer=") + layers},
                   settings,
                   {}});
    };
    two("infiniband").run([](rank &) {
        expect_reach(true);
        expect_reach(false, "UCX_IB_PKEY", "0x1");
    });
    two("infiniband,ethernet").run([](rank &) { expect_reach(false); });
    two("ethernet").run([](rank &) {
        expect_reach(true);
        expect_reach(false, "UCX_IB_GID_INDEX", "2");
        expect_reach(false, "UCX_IB_GID_INDEX", "1");
    });
    // They have 127.1.0.1 and 127.1.0.2.
    for (const std::string bits : {"30", "31", "inf"}) {
        two("ethernet", {"UCX_IB_ROCE_LOCAL_SUBNET=y",
                         "UCX_IB_ROCE_SUBNET_PREFIX_LEN=" + bits})
            .run([&](rank &) { expect_reach(bits == "30"); });
    }
}

TEST(peer, of_another_version_is_unreachable)
{
    on_pollara().run([](rank &) {
        const loopback loop(MiB);
        std::string address = loop.link.address();
        ASSERT_TRUE(loop.link.reaches(address));
        ++address[0];
        EXPECT_FALSE(loop.link.reaches(address));
    });
}

TEST(peer, with_other_limits_gets_what_both_can_do)
{
    pollara_pair().run([](rank &self) {
        if (self.index() == 1) {
            setenv("UCX_ROCM_RC_PATH_MTU", "512", 1);
            setenv("UCX_ROCM_RC_MAX_RD_ATOMIC", "2", 1);
        }
        setenv("UCX_ROCM_RC_TX_QUEUE_LEN", "1000000", 1);
        setenv("UCX_ROCM_RC_TX_CQ_LEN", "1000000", 1);
        gpu_link both(self);
        both.transfer_all(vmm_memory(MiB), 0, MiB, route::dmabuf);
    });
}

// NIXL asks for relaxed ordering in that way.
TEST(setting_of_a_port, may_come_by_ucp_config_modify)
{
    on({"", {"--nic-srq=no"}, {"UCX_TLS=ud,rocm_rc,rocm_copy"}, {}})
        .run([](rank &) {
            ucp_config_t *config = nullptr;
            require(ucp_config_read(nullptr, nullptr, &config),
                    "ucp_config_read");
            require(ucp_config_modify(config, "IB_PCI_RELAXED_ORDERING", "try"),
                    "relax");
            ucp_params_t params{};
            params.field_mask = UCP_PARAM_FIELD_FEATURES;
            params.features = UCP_FEATURE_TAG;
            ucp_context_h ucp = nullptr;
            require(ucp_init(&params, config, &ucp), "ucp_init");
            ucp_config_release(config);
            const pool_memory mine(MiB);
            ucp_mem_map_params_t range{};
            range.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                               UCP_MEM_MAP_PARAM_FIELD_LENGTH;
            range.address = mine.at();
            range.length = mine.size();
            ucp_mem_h mapped = nullptr;
            require(ucp_mem_map(ucp, &range, &mapped), "ucp_mem_map");
            EXPECT_EQ(machine_counter("nic.registrations.relaxed"), 1U);
            require(ucp_mem_unmap(ucp, mapped), "ucp_mem_unmap");
            ucp_cleanup(ucp);
        });
}

TEST(setting_of_a_port, can_leave_it_out)
{
    on({}).run([](rank &) {
        const auto ports_with = [](const char *name, const char *value) {
            setenv(name, value, 1);
            const domain nic("rocm_dmabuf_rc", "sim0");
            unsetenv(name);
            uct_tl_resource_desc_t *list = nullptr;
            unsigned count = 0;
            require(uct_md_query_tl_resources(nic.get(), &list, &count),
                    "list ports");
            uct_release_tl_resource_list(list);
            return count;
        };
        EXPECT_EQ(ports_with("UCX_IB_SUBNET_PREFIX", "fe80:0:0:0"), 1U);
        EXPECT_EQ(ports_with("UCX_IB_SUBNET_PREFIX", "fe80:0:0:1"), 0U);
        EXPECT_EQ(ports_with("UCX_IB_GID_INDEX", "2"), 0U);
    });
}

TEST(setting_of_a_port, that_does_not_fit_is_named)
{
    const std::pair<const char *, const char *> misfits[] = {
        {"UCX_IB_SL", "16"},
        {"UCX_IB_TRAFFIC_CLASS", "256"},
        {"UCX_IB_ROCE_SUBNETS", "10.0.0.0/8"},
        {"UCX_IB_ROCE_SUBNETS", "10.0.0.0"}};
    on_pollara()
        .logs(
            "cannot open an interface: UCX_IB_(SL|TRAFFIC_CLASS|ROCE_SUBNETS) ",
            4)
        .run([&](rank &) {
            const domain nic("rocm_dmabuf_rc", "sim0");
            for (const auto &[name, value] : misfits) {
                setenv(name, value, 1);
                EXPECT_EQ(transport(nic, "rocm_rc", "sim0:1").status(),
                          UCS_ERR_INVALID_PARAM);
                unsetenv(name);
            }
        });
}

} // namespace
} // namespace rocm_dmabuf::test
