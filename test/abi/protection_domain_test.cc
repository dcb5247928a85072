// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/abi/protection_domain.h"

#include <gtest/gtest.h>

namespace rocm_dmabuf::test {
namespace {

namespace abi = uct::abi;

/// As UCX lays one out.
struct fake_domain : abi::md {
    fake_domain() : md{}
    {
        std::snprintf(device.name, sizeof(device.name), "nic0");
        own_context.device = &device;
        own_pd.context = &own_context;
    }

    ibv_pd *pd = &own_pd;
    ibv_context *context = &own_context;
    ibv_pd own_pd{};
    ibv_context own_context{};
    ibv_device device{};
};

TEST(protection_domain, is_taken_only_if_it_leads_to_the_device)
{
    const fake_domain good;
    EXPECT_EQ(abi::find_pd(good, "nic0"), &good.own_pd);
    EXPECT_EQ(abi::find_pd(good, "nic1"), nullptr);

    const auto is_found = [](void (*damage)(fake_domain &)) {
        fake_domain other;
        damage(other);
        return abi::find_pd(other, "nic0") != nullptr;
    };
    EXPECT_FALSE(is_found([](fake_domain &each) { each.pd = nullptr; }));
    EXPECT_FALSE(is_found([](fake_domain &each) { each.context = nullptr; }));
    EXPECT_FALSE(is_found([](fake_domain &each) {
        each.context = each.own_pd.context = nullptr;
    }));
    EXPECT_FALSE(
        is_found([](fake_domain &each) { each.own_context.device = nullptr; }));
}

} // namespace
} // namespace rocm_dmabuf::test
