// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/machine/fault_spec.h"

#include "sim/machine/functions.h"
#include "sim/machine/parse.h"

#include <cerrno>
#include <cstring>

namespace rocm_dmabuf::sim {
namespace {

std::optional<int> parse_errno(std::string_view name)
{
    // The C library knows this value only by its other name.
    if (name == "ENOTSUP") {
        return ENOTSUP;
    }
    for (int value = 1; value <= EHWPOISON; ++value) {
        const char *known = strerrorname_np(value);
        if (known != nullptr && name == known) {
            return value;
        }
    }
    return std::nullopt;
}

// strtod() would follow the locale of the program that is being simulated.
std::optional<double> parse_rate(std::string_view text)
{
    constexpr double radix = 10;
    const auto parts = split(text, '.');
    const std::string_view decimals = parts.size() == 2 ? parts[1] : "0";
    const auto whole = parse_number(parts[0]);
    const auto fraction = parse_number(decimals);
    if (parts.size() > 2 || !whole.has_value() || !fraction.has_value()) {
        return std::nullopt;
    }
    double rate = *fraction;
    for (size_t i = 0; i < decimals.size(); ++i) {
        rate /= radix;
    }
    rate += *whole;
    return rate <= 1 ? std::optional(rate) : std::nullopt;
}

template <typename type>
std::string assign(type &field, const std::optional<type> &value,
                   const char *expected)
{
    if (!value.has_value()) {
        return std::string("expected ") + expected;
    }
    field = *value;
    return {};
}

std::string apply_setting(fault_spec &spec, std::string_view setting)
{
    const auto parts = split(setting, '=');
    const std::string_view key = parts[0];
    const std::string_view value = parts.size() == 2 ? parts[1] : "";
    if (key == "skip") {
        return assign(spec.skip, parse_number(value), "a number");
    }
    if (key == "count") {
        return assign(spec.count, parse_number(value), "a number");
    }
    if (key == "seed") {
        return assign(spec.seed, parse_number(value), "a number");
    }
    if (key == "min-size") {
        return assign(spec.min_size, parse_size(value), "a size such as 64K");
    }
    if (key == "errno") {
        return assign(spec.error, parse_errno(value), "a name such as ENOMEM");
    }
    if (key == "rate") {
        return assign(spec.rate, parse_rate(value), "a fraction such as 0.01");
    }
    return "expected skip, count, errno, rate, seed or min-size";
}

bool is_operation(std::string_view site)
{
    using namespace fault_site;
    return site == export_dmabuf || site == import_dmabuf ||
           site == register_dmabuf || site == register_peermem || site == copy;
}

} // namespace

std::optional<fault_spec> parse_fault(std::string_view text,
                                      std::string &problem)
{
    const auto fields = split(text, ':');
    fault_spec spec;
    spec.site = fields[0];
    spec.error = spec.site == fault_site::register_peermem ? EFAULT : ENOMEM;
    if (!is_operation(spec.site)) {
        const auto function = find_function(spec.site);
        if (!function.has_value()) {
            problem = "unknown site '" + spec.site + "'";
            return std::nullopt;
        }
        if (!known_functions()[*function].can_fail) {
            problem = spec.site + " has no way to return an error";
            return std::nullopt;
        }
    }
    for (size_t i = 1; i < fields.size(); ++i) {
        const std::string mistake = apply_setting(spec, fields[i]);
        if (!mistake.empty()) {
            problem = "in '" + std::string(fields[i]) + "', " + mistake;
            return std::nullopt;
        }
    }
    return spec;
}

} // namespace rocm_dmabuf::sim
