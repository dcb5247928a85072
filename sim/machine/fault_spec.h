// SPDX-License-Identifier: BSD-3-Clause
// The syntax of --fault: SITE[:key=value...].
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rocm_dmabuf::sim {

/// The sites that are not functions.
namespace fault_site {
constexpr std::string_view export_dmabuf = "export";
constexpr std::string_view import_dmabuf = "import";
constexpr std::string_view register_dmabuf = "reg-dmabuf";
constexpr std::string_view register_peermem = "reg-peermem";
constexpr std::string_view copy = "copy";
} // namespace fault_site

struct fault_spec {
    std::string site;
    uint64_t skip = 0;
    uint64_t count = UINT64_MAX;
    int error = 0;
    double rate = 1;
    uint64_t seed = 1;
    uint64_t min_size = 0;
};

/// On failure, says what is wrong in `problem`.
std::optional<fault_spec> parse_fault(std::string_view text,
                                      std::string &problem);

} // namespace rocm_dmabuf::sim
