// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// From a setting as somebody typed it to the spelling that UCX's parsers take.
// Each gives nothing for text that is no value of its kind. An empty result
// asks for the default.

#include <optional>
#include <string>

namespace rocm_dmabuf::uct::spelling {

/// Without the spaces and quotes around it.
std::string trimmed(const std::string &typed);

/// "y" or "n".
std::optional<std::string> of_switch(const std::string &typed);
/// In lower case.
std::optional<std::string> of_word(const std::string &typed);
/// "auto", "core", or names as in "^spans,wire_up".
std::optional<std::string> of_patches(const std::string &typed);
/// A whole number, "inf" or "auto".
std::optional<std::string> of_count(const std::string &typed);
/// A number and its unit, "inf" or "auto".
std::optional<std::string> of_amount(const std::string &typed);

} // namespace rocm_dmabuf::uct::spelling
