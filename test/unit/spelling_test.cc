// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/module/spelling.h"

#include <gtest/gtest.h>

namespace rocm_dmabuf::uct::spelling {
namespace {

TEST(spelling, a_switch_takes_the_usual_words_in_any_case)
{
    for (const char *yes :
         {"y", "Y", "yes", "YES", "on", "On", "true", "TRUE", "1", " yes ",
          "\ton\r", "\"true\"", "' 1 '", "yes # for now"}) {
        EXPECT_EQ(of_switch(yes), "y") << yes;
    }
    for (const char *no : {"n", "N", "no", "No", "off", "OFF", "false", "False",
                           "0", "no\r", " 'off' ", "0# why"}) {
        EXPECT_EQ(of_switch(no), "n") << no;
    }
    for (const char *usual :
         {"auto", "AUTO", " try", "maybe", "", "  ", "\"\""}) {
        EXPECT_EQ(of_switch(usual), "") << usual;
    }
    for (const char *bad : {"2", "nope", "y n", "\"yes", "\"", "o\xff"}) {
        EXPECT_EQ(of_switch(bad), std::nullopt) << bad;
    }
}

TEST(spelling, a_count_is_never_read_in_part)
{
    EXPECT_EQ(of_count(" 4096\r"), "4096");
    EXPECT_EQ(of_count("INF"), "inf");
    for (const char *bad : {"4k", "4,096", "4 096", "1.5", "-5", "many"}) {
        EXPECT_EQ(of_count(bad), std::nullopt) << bad;
    }
}

TEST(spelling, an_amount_may_have_a_space_and_a_binary_unit)
{
    EXPECT_EQ(of_amount("64 KiB"), "64k");
    EXPECT_EQ(of_amount("1MB"), "1mb");
    EXPECT_EQ(of_amount(" 2.5 us "), "2.5us");
    EXPECT_EQ(of_amount("Inf"), "inf");
    EXPECT_EQ(of_amount("1 mbit"), std::nullopt);
}

TEST(spelling, a_path_keeps_its_case_and_what_is_inside)
{
    EXPECT_EQ(trimmed(" \"/A b/#c\" \r"), "/A b/#c");
    EXPECT_EQ(trimmed("/it's"), "/it's");
}

} // namespace
} // namespace rocm_dmabuf::uct::spelling
