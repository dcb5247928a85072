// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/job.h"

#include <optional>

namespace rocm_dmabuf::test::unseen {

/// The three that are compared.
enum class ucx_build {
    oldest, ///< 1.16, from ROCM_DMABUF_TEST_OTHER_UCX
    debian, ///< 1.18, which has its own ROCm module
    built_for,
};

void PrintTo(ucx_build value, std::ostream *stream);

int minor_of(ucx_build ucx);

/// Why no job can run on that one, if so.
std::optional<std::string> obstacle_to(ucx_build ucx);

/// How one rank is started.
struct rank_setup {
    ucx_build ucx = ucx_build::built_for;
    bool plugin = false;
    bool own_module = false; ///< only Debian's UCX has one
    strings environment{};
    strings words{}; ///< see exchange.cc

    /// For two_ranks.
    strings command(int index) const;
};

} // namespace rocm_dmabuf::test::unseen
