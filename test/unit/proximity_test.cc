// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// PCI trees that the simulator does not have.

#include "nic/proximity.h"

#include <gtest/gtest.h>

namespace rocm_dmabuf::nic {
namespace {

using path::pci_position;
using standings = std::vector<standing>;

/// `buses` are those of the bridges above the device, and then its own.
pci_position device_at(int root, const std::vector<int> &buses,
                       int numa_node = 0)
{
    std::string path = "/sys/devices/pci0000:" + std::to_string(root);
    for (const int bus : buses) {
        path += "/0000:" + std::to_string(bus) + ":00.0";
    }
    return {path, numa_node};
}

standings ranks_for(const pci_position &gpu,
                    const std::vector<pci_position> &gpus,
                    const std::vector<placed_nic> &nics)
{
    const auto ranks = rank_nics(gpu, gpus, nics);
    standings in_order;
    for (const placed_nic &each : nics) {
        in_order.push_back(ranks.at(each.position.address()));
    }
    return in_order;
}

TEST(rank_nics, tells_nested_switches_apart)
{
    const pci_position gpu = device_at(10, {11, 12, 13});
    EXPECT_EQ(ranks_for(gpu, {gpu},
                        {{device_at(10, {14}), 1},
                         {device_at(10, {11, 15}), 1},
                         {device_at(10, {11, 12, 16}), 1}}),
              (standings{standing::farther, standing::far, standing::own}));
}

TEST(rank_nics, prefers_the_gpus_numa_node)
{
    const pci_position gpu = device_at(10, {11}, 1);
    EXPECT_EQ(
        ranks_for(gpu, {gpu},
                  {{device_at(20, {21}, 0), 1}, {device_at(30, {31}, 1), 1}}),
        (standings{standing::far, standing::own}));
}

TEST(rank_nics, deals_the_nics_of_a_switch_to_its_gpus)
{
    const std::vector gpus{device_at(10, {11, 12}), device_at(10, {11, 13}),
                           device_at(20, {21, 22})};
    std::vector<placed_nic> nics{{device_at(20, {21, 23}), 1}};
    for (const int bus : {14, 15, 16, 17}) {
        nics.push_back({device_at(10, {11, bus}), 1});
    }
    EXPECT_EQ(ranks_for(gpus[0], gpus, nics),
              (standings{standing::far, standing::own, standing::next,
                         standing::near, standing::near}));
    EXPECT_EQ(ranks_for(gpus[1], gpus, nics),
              (standings{standing::far, standing::near, standing::near,
                         standing::own, standing::next}));
}

TEST(rank_nics, passes_over_a_near_nic_that_is_much_slower)
{
    const pci_position gpu = device_at(10, {11, 12});
    const placed_nic fast{device_at(20, {21}), 400};
    EXPECT_EQ(ranks_for(gpu, {gpu}, {{device_at(10, {11, 13}), 25}, fast}),
              (standings{standing::farther, standing::own}));
    EXPECT_EQ(ranks_for(gpu, {gpu}, {{device_at(10, {11, 13}), 100}, fast}),
              (standings{standing::own, standing::far}));
}

} // namespace
} // namespace rocm_dmabuf::nic
