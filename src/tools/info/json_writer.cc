// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/json_writer.h"

#include <array>
#include <cstdio>

namespace rocm_dmabuf::info {

namespace {

/// The length of the multi-byte character that `text` starts with; 0 if that
/// is cut short, overlong, a surrogate or out of range.
size_t utf8_length(std::string_view text)
{
    constexpr std::array<uint32_t, 5> smallest = {0, 0, 0x80, 0x800, 0x10000};
    const auto lead = static_cast<unsigned char>(text.front());
    const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead >= 0xf8 || text.size() < length) {
        return 0;
    }
    uint32_t code = lead & (0x7f >> length);
    for (const unsigned char next : text.substr(1, length - 1)) {
        if ((next & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (next & 0x3f);
    }
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

} // namespace

std::string json_quote(std::string_view text)
{
    std::string quoted = "\"";
    while (!text.empty()) {
        const auto byte = static_cast<unsigned char>(text.front());
        const size_t length = byte < 0x80 ? 1 : utf8_length(text);
        if (length == 0) {
            quoted += "\\ufffd";
        } else if (byte == '"' || byte == '\\') {
            quoted += {'\\', text.front()};
        } else if (byte < 0x20) {
            std::array<char, sizeof("\\u0000")> escape{};
            std::snprintf(escape.data(), escape.size(), "\\u%04x", byte);
            quoted += escape.data();
        } else {
            quoted += text.substr(0, length);
        }
        text.remove_prefix(length == 0 ? 1 : length);
    }
    return quoted + '"';
}

json_writer &json_writer::key(std::string_view name)
{
    literal(json_quote(name) + ": ");
    after_key_ = true;
    return *this;
}

void json_writer::string_or_null(std::string_view value)
{
    literal(value.empty() ? "null" : json_quote(value));
}

void json_writer::object(const std::function<void()> &write_members)
{
    nest('{', '}', write_members);
}

void json_writer::literal(std::string_view text)
{
    if (!after_key_ && depth_ > 0) {
        text_ += first_item_ ? "" : ",";
        new_line();
    }
    after_key_ = false;
    first_item_ = false;
    text_ += text;
}

void json_writer::nest(char open, char close,
                       const std::function<void()> &write_inside)
{
    literal({&open, 1});
    first_item_ = true;
    ++depth_;
    write_inside();
    --depth_;
    if (!first_item_) {
        new_line();
    }
    first_item_ = false;
    text_ += close;
}

void json_writer::new_line()
{
    text_ += '\n';
    text_.append(2 * depth_, ' ');
}

} // namespace rocm_dmabuf::info
