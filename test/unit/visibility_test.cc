// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/runtime/visibility.h"

#include <gtest/gtest.h>

namespace rocm_dmabuf::rocm {
namespace {

void set(const char *name, const char *value)
{
    ASSERT_EQ(value != nullptr ? setenv(name, value, 1) : unsetenv(name), 0);
}

std::string seen_with(const char *rocr_mask, const char *hip_mask = nullptr)
{
    set("ROCR_VISIBLE_DEVICES", rocr_mask);
    set("HIP_VISIBLE_DEVICES", hip_mask);
    set("CUDA_VISIBLE_DEVICES", nullptr);
    const std::vector<kfd_gpu> node{{0, "GPU-00000000000000a0", ""},
                                    {1, "GPU-00000000000000a1", ""},
                                    {2, "GPU-b000000000000002", ""}};
    std::string order;
    for (const kfd_gpu &each : visible_to_hip(node)) {
        order += std::to_string(each.location);
    }
    return order;
}

TEST(visibility, takes_numbers_and_starts_of_uuids_in_order)
{
    EXPECT_EQ(seen_with(nullptr), "012");
    EXPECT_EQ(seen_with("2, 0 \r"), "20");
    EXPECT_EQ(seen_with("gpu-B,GPU-00000000000000A1"), "21");
}

TEST(visibility, ends_at_an_entry_that_is_wrong_or_repeated)
{
    for (const char *mask : {"", "-1", "3,0", "GPU-0,2", "GPU-,2", "x"}) {
        EXPECT_EQ(seen_with(mask), "") << mask;
    }
    EXPECT_EQ(seen_with("1,1,2"), "1");
    EXPECT_EQ(seen_with("1,,2"), "1");
}

TEST(visibility, has_hip_number_what_rocr_leaves)
{
    EXPECT_EQ(seen_with("2,1", "1"), "1");
    EXPECT_EQ(seen_with("2", "1"), "");
}

} // namespace
} // namespace rocm_dmabuf::rocm
