// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/module/spelling.h"

#include <algorithm>
#include <cstring>

namespace rocm_dmabuf::uct::spelling {
namespace {

constexpr const char *spaces = " \t\r\n";

bool is_among(const std::string &word, std::initializer_list<const char *> all)
{
    return std::count(all.begin(), all.end(), word) != 0;
}

// UCX's parser of ucx.conf takes only a semicolon to start a comment behind a
// value.
std::string plain(const std::string &typed)
{
    std::string word = trimmed(typed.substr(0, typed.find('#')));
    // Not tolower(), whose answer depends on the application's locale.
    for (char &each : word) {
        each = each >= 'A' && each <= 'Z' ? char(each - 'A' + 'a') : each;
    }
    return word;
}

} // namespace

std::string trimmed(const std::string &typed)
{
    const size_t first = typed.find_first_not_of(spaces);
    if (first == std::string::npos) {
        return {};
    }
    size_t last = typed.find_last_not_of(spaces);
    // Only a shell takes quotes off; ucx.conf and Docker's --env-file do not.
    if (first == last || typed[first] != typed[last] ||
        (typed[first] != '"' && typed[first] != '\'')) {
        return typed.substr(first, last - first + 1);
    }
    last = typed.find_last_not_of(spaces, last - 1);
    const size_t inner = typed.find_first_not_of(spaces, first + 1);
    return inner <= last ? typed.substr(inner, last - inner + 1) : "";
}

std::optional<std::string> of_switch(const std::string &typed)
{
    const std::string word = plain(typed);
    if (is_among(word, {"y", "yes", "on", "true", "1"})) {
        return "y";
    }
    if (is_among(word, {"n", "no", "off", "false", "0"})) {
        return "n";
    }
    if (is_among(word, {"", "auto", "try", "maybe"})) {
        return "";
    }
    return std::nullopt;
}

std::optional<std::string> of_word(const std::string &typed)
{
    return plain(typed);
}

std::optional<std::string> of_patches(const std::string &typed)
{
    const std::string word = plain(typed);
    if (word.empty() || word[0] != '^') {
        return is_among(word, {"", "auto", "core"}) ? std::optional(word)
                                                    : std::nullopt;
    }
    // People also repeat the ^, put spaces between names, and write - for _.
    std::string list = "^";
    for (const char each : word) {
        if (std::strchr("^, \t", each) == nullptr) {
            list += each == '-' ? '_' : each;
        } else if (list.back() != '^' && list.back() != ',') {
            list += ',';
        }
    }
    if (list.back() == ',') {
        list.pop_back();
    }
    return list;
}

// UCX would read "4k" or "4,096" as 4.
std::optional<std::string> of_count(const std::string &typed)
{
    std::string word = plain(typed);
    if (is_among(word, {"inf", "auto", "-1"}) ||
        word.find_first_not_of("+0123456789") == std::string::npos) {
        return word;
    }
    return std::nullopt;
}

std::optional<std::string> of_amount(const std::string &typed)
{
    std::string word = plain(typed);
    const size_t number_end = word.find_first_not_of("+-.0123456789e");
    if (number_end == std::string::npos || is_among(word, {"inf", "auto"})) {
        return word;
    }
    std::string unit = trimmed(word.substr(number_end));
    if (is_among(unit, {"kib", "mib", "gib", "tib"})) {
        unit.resize(1);
    }
    // UCX reads two letters of a unit, and ignores what follows.
    if (unit.size() > 2 &&
        !is_among(unit.substr(0, 4), {"msec", "usec", "nsec"})) {
        return std::nullopt;
    }
    return word.substr(0, number_end) + unit;
}

} // namespace rocm_dmabuf::uct::spelling
