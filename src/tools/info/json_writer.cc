// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/json_writer.h"

#include "util/utf8.h"

#include <array>
#include <cstdio>

namespace rocm_dmabuf::info {

std::string json_quote(std::string_view text)
{
    std::string quoted = "\"";
    while (!text.empty()) {
        const auto byte = static_cast<unsigned char>(text.front());
        const size_t length = utf8_length(text);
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
