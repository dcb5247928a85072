// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/info/verdict.h"

#include <string>

namespace rocm_dmabuf::info {

/// For people. The wording may change.
std::string as_text(const report &found, const verdict &result);
/// The part of that which shows GPUs by NICs, and GPUs by GPUs.
std::string matrices(const report &found);
/// What -v adds.
std::string evidence(const report &found);

/// For programs, as docs/reference/info.md describes it.
std::string as_json(const report &found, const verdict &result);

} // namespace rocm_dmabuf::info
