// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/config_file.h"

#include <algorithm>
#include <numeric>

namespace rocm_dmabuf::info {
namespace {

constexpr size_t longest_quote = 100;
constexpr size_t most_slips = 2;

std::string upper_case(std::string text)
{
    for (char &each : text) {
        each = each >= 'a' && each <= 'z' ? char(each - 'a' + 'A') : each;
    }
    return text;
}

std::string ascii_of(std::string text)
{
    const auto is_other = [](unsigned char each) {
        return each == 0 || each > 127;
    };
    text.erase(std::remove_if(text.begin(), text.end(), is_other), text.end());
    return text;
}

bool has(const std::string &text, const char *part)
{
    return text.find(part) != std::string::npos;
}

bool is_ours(const std::string &name)
{
    return has(name, "ROCM_") || name == "UCX_PLUGIN_PATH" ||
           (has(name, "DMABUF") && !has(name, "CUDA"));
}

size_t edit_distance(const std::string &from, const std::string &to)
{
    std::vector<size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i < row.size(); ++i) {
            const size_t replaced = diagonal + (letter != to[i - 1] ? 1 : 0);
            diagonal = row[i];
            row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

/// Empty if no name of ours is within a few slips of it.
std::string nearest_of_ours(const std::string &name, const words &known)
{
    std::string nearest;
    size_t least = most_slips + 1;
    for (const std::string &each : known) {
        const size_t distance =
            is_ours(each) ? edit_distance(name, each) : least;
        if (distance < least) {
            least = distance;
            nearest = each;
        }
    }
    return nearest;
}

// An application may have UCX read names with a prefix of its own, too.
bool is_known(const std::string &name, const words &known)
{
    const size_t prefix = name.find("_UCX_");
    return contains(
        known, prefix == std::string::npos ? name : name.substr(prefix + 1));
}

/// Empty if the line works, or is not meant for the plugin.
std::string remedy_for(const std::string &line, bool continues,
                       const words &known)
{
    const size_t sign = line.find_first_of("=:");
    const words before = split(line.substr(0, sign), " ");
    const bool is_command =
        before.size() > 1 &&
        contains({"EXPORT", "SETENV", "SET", "ENV"}, upper_case(before[0]));
    if (before.empty()) {
        return {};
    }
    const std::string typed =
        before[is_command ? 1 : 0].substr(0, longest_quote);
    const std::string name = upper_case(typed);
    const bool is_misspelt = !known.empty() && !is_known(name, known);
    const std::string meant = is_misspelt ? nearest_of_ours(name, known) : name;
    if (!is_ours(name) && !is_ours(meant)) {
        return {};
    }
    if (meant.empty()) {
        return "correct its name; ucx_info -cf lists the settings";
    }
    if (is_command || before.size() > 1 || sign == std::string::npos ||
        typed != meant) {
        return "start the line with " + meant + "=";
    }
    return continues ? "do not indent it, or UCX takes it for the value of the "
                       "line above"
                     : "";
}

} // namespace

// The rules are those of UCX's parser.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucs/config/ini.c#L164
std::vector<idle_line> find_idle_lines(const std::string &file,
                                       std::istream &lines, const words &known)
{
    std::vector<idle_line> idle;
    bool follows_a_setting = false;
    bool is_utf16 = false;
    std::string line;
    for (size_t number = 1; std::getline(lines, line); ++number) {
        if (number == 1 && starts_with(line, "\xef\xbb\xbf")) {
            line.erase(0, 3);
        }
        is_utf16 |= number == 1 && (starts_with(line, "\xff\xfe") ||
                                    starts_with(line, "\xfe\xff"));
        const std::string text =
            join(split(is_utf16 ? ascii_of(line) : line, " \t\r"), " ");
        if (text.empty() || text[0] == '#' || text[0] == ';') {
            continue;
        }
        const bool continues =
            follows_a_setting && (line[0] == ' ' || line[0] == '\t');
        follows_a_setting = continues || text[0] != '[';
        std::string remedy =
            follows_a_setting ? remedy_for(text, continues, known) : "";
        if (is_utf16 && is_ours(upper_case(text))) {
            remedy = "save the file as UTF-8, since UCX cannot read UTF-16";
        }
        if (!remedy.empty()) {
            idle.push_back({file, number, text.substr(0, longest_quote),
                            std::move(remedy)});
        }
    }
    return idle;
}

} // namespace rocm_dmabuf::info
