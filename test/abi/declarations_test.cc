// SPDX-License-Identifier: BSD-3-Clause
// Compares everything that src/uct/abi declares, as the compiler understood it,
// with the debug information of the installed UCX.

#include "config.h"

#include "comparison.h"

#include <dwarf.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>

namespace rocm_dmabuf::test {
namespace {

const char *const ib_module = UCX_LIBDIR "/ucx/libuct_ib.so";

const counterparts &struct_names()
{
    static const counterparts names{
        {"am_handler", {"ucp_am_handler"}},
        {"atomic_request", {"ucp_atomic_req_hdr_t"}},
        {"base_iface", {"uct_base_iface", extent::head_and_room}},
        {"component", {"uct_component"}},
        {"connected_params", {"uct_ep_is_connected_params", extent::head}},
        {"dereg_params", {"uct_md_mem_dereg_params"}},
        {"event_handler", {"ucm_event_handler"}},
        {"event_installer", {"ucm_event_installer"}},
        {"iface_config", {"uct_iface_config"}},
        {"internal_ops", {"uct_iface_internal_ops"}},
        {"md", {"uct_md"}},
        {"md_attr", {"uct_md_attr_v2_t"}},
        {"md_ops", {"uct_md_ops"}},
        {"mem_attr", {"uct_md_mem_attr_v2"}},
        {"nic_memh", {"uct_ib_mem_t"}},
        {"pack_params", {"uct_md_mkey_pack_params"}},
        {"perf_attr", {"uct_perf_attr_t"}},
        {"reachable_params", {"uct_iface_is_reachable_params", extent::head}},
        {"reg_params", {"uct_md_mem_reg_params"}},
        {"reloc_patch", {"ucm_reloc_patch"}},
        {"tl", {"uct_tl"}},
        {"tl_device", {"uct_tl_device_resource"}},
    };
    return names;
}

/// UCX's name for one of our constants; empty if its prefix is not listed.
std::string constant_name(const std::string &ours)
{
    static const std::pair<std::string, std::string> prefixes[] = {
        {"connected_field_", "UCT_EP_IS_CONNECTED_FIELD_"},
        {"dereg_field_", "UCT_MD_MEM_DEREG_FIELD_"},
        {"dereg_flag_", "UCT_MD_MEM_DEREG_FLAG_"},
        {"ep_operation_", "UCT_EP_OP_"},
        {"md_flag_", "UCT_MD_FLAG_"},
        {"mem_attr_field_", "UCT_MD_MEM_ATTR_V2_FIELD_"},
        {"pack_field_", "UCT_MD_MKEY_PACK_FIELD_"},
        {"pack_flag_", "UCT_MD_MKEY_PACK_FLAG_"},
        {"perf_field_", "UCT_PERF_ATTR_FIELD_"},
        {"reachable_field_", "UCT_IFACE_IS_REACHABLE_FIELD_"},
        {"reg_field_", "UCT_MD_MEM_REG_FIELD_"},
    };
    for (const auto &[our_prefix, their_prefix] : prefixes) {
        if (ours.rfind(our_prefix, 0) == 0) {
            std::string rest = ours.substr(our_prefix.size());
            std::transform(rest.begin(), rest.end(), rest.begin(), ::toupper);
            return their_prefix + rest;
        }
    }
    return "";
}

class abi : public testing::Test {
protected:
    void SetUp() override
    {
        if (access(ib_module, F_OK) != 0) {
            GTEST_SKIP() << "this UCX has no IB module";
        }
        if (ucx().empty()) {
            GTEST_SKIP() << "the UCX in " UCX_LIBDIR
                            " has no debug information";
        }
    }

    static const debug_info &ucx()
    {
        static const debug_info libraries({UCX_LIBDIR "/libuct.so",
                                           UCX_LIBDIR "/libucm.so",
                                           UCX_LIBDIR "/libucp.so", ib_module});
        return libraries;
    }

    static debug_info declared(const std::string &scope)
    {
        return debug_info({"/proc/self/exe"}, scope);
    }
};

TEST_F(abi, structs_match)
{
    const debug_info ours = declared("abi");
    ASSERT_EQ(ours.structs.count("md_ops"), 1) << "was this test stripped?";

    comparison compare(struct_names());
    for (const auto &[name, type] : ours.structs) {
        const auto known = struct_names().find(name);
        // Not ours, but an alias of one in a public header.
        if (name.rfind("uct_", 0) == 0) {
            continue;
        }
        ASSERT_NE(known, struct_names().end())
            << "add " << name << " to struct_names()";
        const auto &[their_name, covered] = known->second;
        ASSERT_EQ(ucx().structs.count(their_name), 1) << their_name;
        compare.structs(name, type, ucx().structs.at(their_name), covered);
    }
    EXPECT_EQ(compare.differences(), "");
}

// Clang records only the enumerators; GCC also the constant variables.
TEST_F(abi, constants_match)
{
    const debug_info ours = declared("abi");
    ASSERT_FALSE(ours.constants.empty());

    for (const auto &[name, value] : ours.constants) {
        const std::string their_name = constant_name(name);
        if (their_name.empty()) {
            ADD_FAILURE() << "add the prefix of " << name
                          << " to constant_name()";
        } else if (ucx().constants.count(their_name) == 0) {
            ADD_FAILURE() << "UCX has no " << their_name;
        } else {
            EXPECT_EQ(value, ucx().constants.at(their_name)) << their_name;
        }
    }
}

TEST_F(abi, functions_match)
{
    const debug_info ours = declared("probe");
    const auto pointers = ours.structs.at("signatures").children(DW_TAG_member);
    ASSERT_FALSE(pointers.empty());

    comparison compare(struct_names());
    for (const entry &pointer : pointers) {
        const std::string name = pointer.name();
        ASSERT_EQ(ucx().functions.count(name), 1) << name;
        compare.signatures(name, *unwrap(pointer.type()).type->type(),
                           ucx().functions.at(name));
    }
    EXPECT_EQ(compare.differences(), "");
}

} // namespace
} // namespace rocm_dmabuf::test
