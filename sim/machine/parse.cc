// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/machine/parse.h"

#include <cctype>
#include <charconv>

namespace rocm_dmabuf::sim {

std::vector<std::string_view> split(std::string_view text, char separator)
{
    std::vector<std::string_view> fields;
    for (;;) {
        const size_t end = text.find(separator);
        fields.push_back(text.substr(0, end));
        if (end == std::string_view::npos) {
            return fields;
        }
        text.remove_prefix(end + 1);
    }
}

std::optional<uint64_t> parse_number(std::string_view text)
{
    uint64_t value = 0;
    const char *end = text.data() + text.size();
    const auto result = std::from_chars(text.data(), end, value);
    if (result.ec != std::errc() || result.ptr != end) {
        return std::nullopt;
    }
    return value;
}

std::optional<uint64_t> parse_size(std::string_view text)
{
    constexpr std::string_view suffixes = "KMGT";
    constexpr size_t bits_per_suffix = 10;
    if (text.empty()) {
        return std::nullopt;
    }
    const size_t suffix =
        suffixes.find(std::toupper(static_cast<unsigned char>(text.back())));
    size_t shift = 0;
    if (suffix != std::string_view::npos) {
        shift = (suffix + 1) * bits_per_suffix;
        text.remove_suffix(1);
    }
    const std::optional<uint64_t> value = parse_number(text);
    if (!value.has_value() || *value > (UINT64_MAX >> shift)) {
        return std::nullopt;
    }
    return *value << shift;
}

version parse_version(std::string_view text)
{
    const auto fields =
        split(text.substr(0, text.find_first_not_of("0123456789.")), '.');
    version parsed{};
    for (size_t i = 0; i < parsed.size() && i < fields.size(); ++i) {
        parsed[i] = parse_number(fields[i]).value_or(0);
    }
    return parsed;
}

} // namespace rocm_dmabuf::sim
