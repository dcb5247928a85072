// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/job.h"

#include <gtest/gtest.h>

int main(int argc, char **argv)
{
    testing::InitGoogleTest(&argc, argv);
    return rocm_dmabuf::test::run_all_tests();
}
