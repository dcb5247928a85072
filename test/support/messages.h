// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace rocm_dmabuf::test {

/// How many lines of the text match the regular expression.
int count_lines(const std::string &text, const std::string &pattern);

/// What a job must and may log. Any other warning or error fails the test.
class expected_messages {
public:
    void require(const std::string &pattern, int lines);
    void allow(const std::string &pattern);

    void check(const std::string &output) const;

private:
    bool expects(const std::string &line, const std::string &message) const;

    std::vector<std::pair<std::string, int>> required_;
    std::vector<std::string> allowed_;
};

} // namespace rocm_dmabuf::test
