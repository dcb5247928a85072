// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/info/verdict.h"

#include <string>

namespace rocm_dmabuf::info {

/// For people. The wording may change.
std::string as_text(const report &found, const verdict &result);

/// For programs, as docs/paths.md describes it.
std::string as_json(const report &found, const verdict &result);

} // namespace rocm_dmabuf::info
