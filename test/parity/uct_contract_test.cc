// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// What uct.h and uct_v2.h promise of every domain and interface.

#include "plugin/loopback.h"
#include "support/job.h"
#include "uct/abi/declarations.h"

#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>

// uct_v2.h is not installed.
extern "C" {
ucs_status_t uct_md_mem_dereg_v2(uct_md_h,
                                 const rocm_dmabuf::uct::abi::dereg_params *);
ucs_status_t uct_rkey_compare(uct_component_h, uct_rkey_t, uct_rkey_t,
                              const uint64_t *fields, int *);
}

namespace rocm_dmabuf::test {
namespace {

namespace abi = uct::abi;

class contract : public testing::TestWithParam<std::string> {
protected:
    static void with_domain(const std::function<void(const domain &)> &body)
    {
        job().quick_start().run([&](rank &) {
            body(domain(GetParam() == "rocm_copy" ? "rocm_dmabuf"
                                                  : "rocm_dmabuf_ipc"));
        });
    }
};

INSTANTIATE_TEST_SUITE_P(of, contract, testing::Values("rocm_copy", "rocm_ipc"),
                         [](const auto &each) { return each.param; });

TEST_P(contract, an_interface_allocates_host_memory)
{
    with_domain([](const domain &md) {
        const transport opened(md, GetParam());
        uct_allocated_memory_t made{};
        ASSERT_EQ(uct_iface_mem_alloc(opened.iface(), MiB,
                                      UCT_MD_MEM_ACCESS_ALL, "test", &made),
                  UCS_OK);
        EXPECT_GE(made.length, MiB);
        EXPECT_EQ(made.mem_type, UCS_MEMORY_TYPE_HOST);
        std::memset(made.address, 1, MiB);
        uct_iface_mem_free(&made);
    });
}

TEST_P(contract, deregistration_checks_its_parameters_and_invalidates)
{
    with_domain([](const domain &md) {
        const pool_memory gpu(MiB);
        completion done;
        abi::dereg_params params{0, abi::dereg_flag_invalidate, nullptr, &done};
        require(uct_md_mem_reg(md.get(), gpu.at(), MiB, UCT_MD_MEM_ACCESS_ALL,
                               &params.memh),
                "uct_md_mem_reg");
        EXPECT_EQ(uct_md_mem_dereg_v2(md.get(), &params),
                  UCS_ERR_INVALID_PARAM);
        params.field_mask = abi::dereg_field_memh | abi::dereg_field_flags;
        if (GetParam() == "rocm_copy") {
            params.field_mask |= abi::dereg_field_completion;
            EXPECT_EQ(uct_md_mem_dereg_v2(md.get(), &params),
                      UCS_ERR_UNSUPPORTED);
            EXPECT_EQ(uct_md_mem_dereg(md.get(), params.memh), UCS_OK);
            return;
        }
        EXPECT_EQ(uct_md_mem_dereg_v2(md.get(), &params),
                  UCS_ERR_INVALID_PARAM);
        EXPECT_EQ(done.count, 1);
        params.field_mask |= abi::dereg_field_completion;
        EXPECT_EQ(uct_md_mem_dereg_v2(md.get(), &params), UCS_OK);
        EXPECT_EQ(done.count, 0);
        params.memh = nullptr;
        EXPECT_EQ(uct_md_mem_dereg_v2(md.get(), &params),
                  UCS_ERR_INVALID_PARAM);
    });
}

TEST_P(contract, comparing_keys_checks_its_parameters)
{
    with_domain([](const domain &md) {
        const pool_memory gpu(MiB);
        const registration registered(md, gpu);
        const unpacked_key first(md, registered.pack());
        const unpacked_key second(md, registered.pack());
        const auto compare = [&](uint64_t fields, int *order) {
            return uct_rkey_compare(md.component(), first.get(), second.get(),
                                    &fields, order);
        };
        int order = 1;
        EXPECT_EQ(compare(0, nullptr), UCS_ERR_INVALID_PARAM);
        EXPECT_EQ(compare(1, &order), UCS_ERR_INVALID_PARAM);
        EXPECT_EQ(compare(0, &order), UCS_OK);
        EXPECT_EQ(order, 0);
    });
}

TEST_P(contract, only_rocm_ipc_counts_as_a_copy_that_may_be_forbidden)
{
    with_domain([](const domain &md) {
        uct_md_attr_t attr{};
        require(uct_md_query(md.get(), &attr), "uct_md_query");
        EXPECT_EQ((attr.cap.flags & abi::md_flag_memtype_copy) != 0,
                  GetParam() == "rocm_ipc");
    });
}

// A release build of UCX hands such lines to log handlers, but prints none.
TEST(data_log, has_a_line_for_each_operation)
{
    job().quick_start().run([](rank &) {
        static int lines = 0;
        const loopback copy;
        const pool_memory gpu(MiB);
        const host_memory host(MiB);
        ucs_log_push_handler(
            [](const char *, unsigned, const char *, ucs_log_level_t level,
               const ucs_log_component_config_t *, const char *, va_list) {
                lines += level == UCS_LOG_LEVEL_TRACE_DATA ? 1 : 0;
                return UCS_LOG_FUNC_RC_STOP;
            });
        ucs_global_opts.log_component.log_level = UCS_LOG_LEVEL_TRACE_DATA;
        EXPECT_EQ(copy.put_short(host, gpu.at(), 24), UCS_OK);
        EXPECT_EQ(copy.run(operation::get, host.at(), MiB, gpu.at()), UCS_OK);
        ucs_global_opts.log_component.log_level = UCS_LOG_LEVEL_WARN;
        ucs_log_pop_handler();
        EXPECT_EQ(lines, 2);
    });
}

TEST(free_event, names_the_memory_type)
{
    job().quick_start().run([](rank &) {
        const domain md;
        std::vector<int> types;
        const auto note = [](ucm_event_type_t, ucm_event_t *event, void *list) {
            static_cast<std::vector<int> *>(list)->push_back(
                event->mem_type.mem_type);
        };
        require(ucm_set_event_handler(UCM_EVENT_MEM_TYPE_FREE, 0, note, &types),
                "ucm_set_event_handler");
        std::make_unique<pool_memory>(4 * MiB).reset();
        std::make_unique<vmm_memory>(4 * MiB).reset();
        ucm_unset_event_handler(UCM_EVENT_MEM_TYPE_FREE, note, &types);
        EXPECT_EQ(types, std::vector<int>(2, UCS_MEMORY_TYPE_ROCM));
    });
}

TEST(progress, that_is_disabled_is_left_to_the_interface)
{
    job().quick_start().run([](rank &) {
        const loopback copy;
        const pool_memory from(4 * MiB);
        const pool_memory to(4 * MiB);
        constexpr unsigned both = UCT_PROGRESS_SEND | UCT_PROGRESS_RECV;
        for (const bool enables : {false, true}) {
            uct_iface_progress_disable(copy.iface(), both);
            const uint64_t seed = enables ? 1 : 2;
            from.fill(seed);
            completion done;
            ASSERT_EQ(copy.start(operation::put, from.at(), 4 * MiB, to.at(), 0,
                                 &done),
                      UCS_INPROGRESS);
            ASSERT_TRUE(eventually([&] { return !!to.holds(seed); }));
            for (int round = 0; round < 10000; ++round) {
                copy.progress();
            }
            EXPECT_EQ(done.count, 1);
            if (enables) {
                uct_iface_progress_enable(copy.iface(), UCT_PROGRESS_SEND);
            }
            EXPECT_TRUE(eventually([&] {
                enables ? copy.progress() : uct_iface_progress(copy.iface());
                return done.count == 0;
            }));
        }
    });
}

} // namespace
} // namespace rocm_dmabuf::test
