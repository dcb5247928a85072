// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// UCX warns of a variable that nothing reads, but not of such a line of
// ucx.conf.

#include "tools/info/words.h"

#include <istream>

namespace rocm_dmabuf::info {

/// A line that is meant for the plugin, and has no effect.
struct idle_line {
    std::string file;
    size_t number;
    std::string text;
    std::string remedy;
};

/// `known` are the names that UCX and its modules read, as "UCX_TLS". If it is
/// empty, no name is taken for misspelt.
std::vector<idle_line> find_idle_lines(const std::string &file,
                                       std::istream &lines, const words &known);

} // namespace rocm_dmabuf::info
