// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdlib>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

namespace rocm_dmabuf::test {

/// The installations that ROCM_DMABUF_TEST_OTHER_UCX names.
inline std::vector<std::string> other_ucx_prefixes()
{
    const char *text = std::getenv("ROCM_DMABUF_TEST_OTHER_UCX");
    std::istringstream list(text != nullptr ? text : "");
    return {std::istream_iterator<std::string>(list), {}};
}

} // namespace rocm_dmabuf::test
