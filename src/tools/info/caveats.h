// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What a user should know even of a node whose status is zero-copy. These are
// pure functions.

#include "tools/info/report.h"

namespace rocm_dmabuf::info {

/// Whether it is UCX's warning of a variable that looks like one of ours.
bool names_unused_setting(const std::string &line);

std::vector<problem> find_warnings(const report &found);

words find_unverified(const report &found);

} // namespace rocm_dmabuf::info
