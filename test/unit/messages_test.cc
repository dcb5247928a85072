// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// Finds the plugin's messages in its source, and looks each up in
// docs/reference/messages.md.

#include "path/fake_root.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <regex>
#include <set>

namespace rocm_dmabuf::test {
namespace {

namespace fs = std::filesystem;
using strings = std::vector<std::string>;

struct call {
    std::string code; ///< Without its strings and its lambdas.
    strings literals; ///< Adjoining ones are joined.
};

/// Reads from an opening bracket to its partner, or else to the semicolon.
call read_call(const std::string &source, size_t at)
{
    call found;
    bool joins = false;
    for (int depth = 0, braces = 0; at < source.size(); ++at) {
        const char c = source[at];
        if (c == '"') {
            const size_t start = at + 1;
            while (source.at(++at) != '"') {
                at += source[at] == '\\' ? 1 : 0;
            }
            if (braces <= 0) {
                (joins ? found.literals.back() : found.literals.emplace_back())
                    .append(source, start, at - start);
                joins = true;
            }
            continue;
        }
        joins = joins && std::isspace(c) != 0;
        braces += int{c == '{'} - int{c == '}'};
        depth += int{c == '('} - int{c == ')'};
        if (braces <= 0) {
            found.code += c;
            if (depth == 0 &&
                (c == ';' || (c == ')' && found.code[0] == '('))) {
                break;
            }
        }
    }
    return found;
}

/// What a reader would search for: the first clause of three words, else the
/// longest.
std::string key_phrase(const strings &literals)
{
    static const std::regex clause("[A-Za-z_][\\w '/.=-]*\\w");
    static const std::regex conversion("%[.0-9]*z?[a-z]");
    std::string longest;
    for (const std::string &literal : literals) {
        const std::string text = std::regex_replace(literal, conversion, ":");
        for (std::sregex_iterator at(text.begin(), text.end(), clause), end;
             at != end; ++at) {
            const std::string phrase = at->str();
            if (std::count(phrase.begin(), phrase.end(), ' ') >= 2) {
                return phrase;
            }
            longest = phrase.size() > longest.size() ? phrase : longest;
        }
    }
    return longest;
}

/// The phrase of each call that logs at warning level or above, or that gives
/// such a message its cause. A failed call of the system or of ROCr is left
/// out, since the page explains all of those in one place.
std::set<std::string> phrases_in(const std::string &source)
{
    static const std::regex speaks(
        "\\b(PLUGIN_LOG|LOG_THROUGH|guarded|report|end_process|note_fallback|"
        "warn|warn_of|refusal|error|call_once)(?=\\()|\\b(warning|refusal) "
        "(?==)|return \\{error_kind::");
    static const std::regex quiet("LEVEL_(DIAG|INFO|DEBUG|TRACE)");
    static const std::regex loud("LEVEL_(WARN|ERROR|FATAL)");
    std::set<std::string> phrases;
    for (std::sregex_iterator at(source.begin(), source.end(), speaks), end;
         at != end; ++at) {
        const call found = read_call(source, at->position() + at->length());
        const bool is_quiet = std::regex_search(found.code, quiet) &&
                              !std::regex_search(found.code, loud);
        if (const std::string phrase = key_phrase(found.literals);
            !is_quiet && !phrase.empty()) {
            phrases.insert(phrase);
        }
    }
    return phrases;
}

std::vector<fs::path> plugin_sources()
{
    std::vector<fs::path> files;
    for (const auto &entry :
         fs::recursive_directory_iterator(SOURCE_DIR "/src")) {
        const fs::path &file = entry.path();
        const std::string name = file.lexically_relative(SOURCE_DIR "/src");
        const bool is_program = name.rfind("tools/", 0) == 0;
        if (!is_program &&
            (file.extension() == ".cc" || file.extension() == ".h")) {
            files.push_back(file);
        }
    }
    return files;
}

TEST(messages, are_found_in_each_form_that_the_source_has)
{
    const std::set<std::string> expected{
        "is now too late", "cannot do it",  "mem_reg",    "it is broken",
        "goes on slowly",  "loud at first", "it has gone"};
    EXPECT_EQ(phrases_in(R"(
        PLUGIN_LOG(UCS_LOG_LEVEL_WARN, "%s is now "
                                       "too late: %d", name, count);
        PLUGIN_LOG(UCS_LOG_LEVEL_DEBUG, "only for developers");
        PLUGIN_LOG(again ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN, "loud at first");
        guarded("cannot do it", [&] { throw error(kind, "it is broken"); });
        guarded("mem_reg", [&] { return open("not a message"); });
        guarded("said quietly", [&] { return 0; }, UCS_LOG_LEVEL_DIAG);
        return {error_kind::io, "it has gone: " + name};
        result.warning = name() + " goes on slowly, because " + why;)"),
              expected);
}

TEST(messages, are_all_in_the_reference)
{
    const std::string page =
        content_of(SOURCE_DIR "/docs/reference/messages.md");
    size_t checked = 0;
    for (const fs::path &file : plugin_sources()) {
        for (const std::string &phrase : phrases_in(content_of(file))) {
            ++checked;
            EXPECT_NE(page.find(phrase), std::string::npos)
                << file.filename() << " says: " << phrase;
        }
    }
    EXPECT_GT(checked, 100U);
}

TEST(messages, have_no_other_way_into_the_log)
{
    const std::regex direct("\\b(ucs_log_dispatch|ucs_(warn|error|fatal)|"
                            "f?printf|f?puts|perror)\\(|std::c(err|out)");
    for (const fs::path &file : plugin_sources()) {
        // Only a build for the sanitizers has the check of the locks' order.
        EXPECT_TRUE(file.filename() == "status.h" ||
                    file.filename() == "lock_order.h" ||
                    !std::regex_search(content_of(file), direct))
            << file;
    }
}

} // namespace
} // namespace rocm_dmabuf::test
