// SPDX-License-Identifier: BSD-3-Clause
// The ROCr and libibverbs functions that can be counted and made to fail.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace rocm_dmabuf::sim {

struct function_info {
    std::string_view name;
    /// False if its result has no value that means failure.
    bool can_fail;
};

/// Sorted by name.
const std::vector<function_info> &known_functions();

/// The position in known_functions().
std::optional<size_t> find_function(std::string_view name);

} // namespace rocm_dmabuf::sim
