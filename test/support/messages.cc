// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "support/messages.h"

#include <gtest/gtest.h>
#include <regex.h>

#include <algorithm>
#include <optional>
#include <sstream>

namespace rocm_dmabuf::test {
namespace {

std::optional<std::string> complaint_in(const std::string &line)
{
    for (const std::string level : {" WARN  ", " ERROR ", " FATAL "}) {
        if (const size_t at = line.find(level); at != std::string::npos) {
            return line.substr(at + level.size());
        }
    }
    return std::nullopt;
}

} // namespace

int count_lines(const std::string &text, const std::string &pattern)
{
    regex_t expression;
    EXPECT_EQ(regcomp(&expression, pattern.c_str(), REG_EXTENDED | REG_NOSUB),
              0);
    int count = 0;
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
        count += regexec(&expression, line.c_str(), 0, nullptr, 0) == 0 ? 1 : 0;
    }
    regfree(&expression);
    return count;
}

void expected_messages::require(const std::string &pattern, int lines)
{
    required_.emplace_back(pattern, lines);
}

void expected_messages::allow(const std::string &pattern)
{
    EXPECT_EQ(count_lines("UCX  ERROR rocm_dmabuf: anything at all", pattern),
              0)
        << '"' << pattern << "\" would accept every message";
    allowed_.push_back(pattern);
}

bool expected_messages::expects(const std::string &line,
                                const std::string &message) const
{
    return std::any_of(required_.begin(), required_.end(),
                       [&](const auto &each) {
                           return count_lines(line, each.first) != 0;
                       }) ||
           std::any_of(allowed_.begin(), allowed_.end(),
                       [&](const std::string &each) {
                           return count_lines(message, each) != 0;
                       });
}

void expected_messages::check(const std::string &output) const
{
    for (const auto &[pattern, lines] : required_) {
        EXPECT_EQ(count_lines(output, pattern), lines) << pattern << " in:\n"
                                                       << output;
    }
    std::istringstream lines(output);
    for (std::string line; std::getline(lines, line);) {
        const std::optional<std::string> message = complaint_in(line);
        ASSERT_TRUE(!message || expects(line, *message))
            << "unexpected message: " << line;
    }
}

} // namespace rocm_dmabuf::test
