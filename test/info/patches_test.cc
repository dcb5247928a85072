// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "info/tool.h"

namespace rocm_dmabuf::info {
namespace {

class real_patches : public simulated_nic {};

std::string member(const std::string &name, const std::string &state,
                   const std::string &reason)
{
    return R"("name": ")" + name + R"(", "state": ")" + state +
           R"(", "reason": ")" + reason + '"';
}

TEST_F(real_patches, are_listed_with_their_states)
{
    expect(report_of("", "--json"), 0,
           {member("rocr_hooks", "on", ""), member("lane_ratings", "on", "")});
    expect(report_of("", "--json", "UCX_ROCM_DMABUF_PATCHES=^estimates"), 0,
           {member("estimates", "off", "UCX_ROCM_DMABUF_PATCHES=^estimates"),
            member("lane_ratings", "off", "it needs estimates"),
            member("spans", "on", "")});
}

TEST_F(real_patches, of_the_core_alone_pass_the_self_test)
{
    expect(self_test("", "UCX_ROCM_DMABUF_PATCHES=core"), 0,
           {"Status zero-copy", "by dma-buf", "by rocm_ipc", "Patches",
            "unset UCX_ROCM_DMABUF_PATCHES"});
}

TEST_F(real_patches, that_are_off_can_make_every_nic_stage)
{
    expect(self_test("--nics=2 --nic-dmabuf=yes,no",
                     "UCX_ROCM_DMABUF_PATCHES=core"),
           1,
           {"all NICs stage if one has no path", "out of UCX_NET_DEVICES",
            "by staging"});
}

// In this copy of libucp, an atomic request seems to have another layout.
TEST_F(real_patches, that_do_not_fit_are_reported)
{
    const test::fake_root root;
    const std::string folder = shell_quote(root.path());
    expect(run("LC_ALL=C sed 's/ATOMIC_REQ .addr/ATOMIC_REQ [peer/' " UCX_LIBDIR
               "/libucp.so.0 >" +
               folder + "/libucp.so.0"),
           0, {});
    expect(
        report_of("", "--json", "LD_LIBRARY_PATH=" + folder + ":" UCX_LIBDIR),
        1,
        {member("atomic_handler", "failed",
                "UCP's atomic request has an unknown layout"),
         R"("code": "patch-failed")"});
}

} // namespace
} // namespace rocm_dmabuf::info
