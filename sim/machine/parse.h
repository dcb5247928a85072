// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "sim/machine/description.h"

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace rocm_dmabuf::sim {

/// Keeps empty fields, so the result has at least one.
std::vector<std::string_view> split(std::string_view text, char separator);

/// A decimal number and nothing else.
std::optional<uint64_t> parse_number(std::string_view text);

/// A number of bytes, with an optional binary suffix: K, M, G or T.
std::optional<uint64_t> parse_size(std::string_view text);

/// The numbers that the text starts with, as in "6.12.1-amd64". The rest are 0.
version parse_version(std::string_view text);

} // namespace rocm_dmabuf::sim
