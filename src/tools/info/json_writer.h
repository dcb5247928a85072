// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace rocm_dmabuf::info {

/// A JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_quote(std::string_view text);

/// Writes indented JSON. Inside an object, call key() before each value.
class json_writer {
public:
    json_writer &key(std::string_view name);

    void string(std::string_view value) { literal(json_quote(value)); }
    void string_or_null(std::string_view value);
    void number(uint64_t value) { literal(std::to_string(value)); }
    void boolean(bool value) { literal(value ? "true" : "false"); }
    void null() { literal("null"); }
    void object(const std::function<void()> &write_members);

    template <typename Range, typename Write>
    void array(const Range &items, Write write_item)
    {
        nest('[', ']', [&] {
            for (const auto &item : items) {
                write_item(item);
            }
        });
    }

    const std::string &text() const { return text_; }

private:
    void literal(std::string_view text);
    void nest(char open, char close, const std::function<void()> &write_inside);
    void new_line();

    std::string text_;
    unsigned depth_ = 0;
    bool after_key_ = false;
    bool first_item_ = true;
};

} // namespace rocm_dmabuf::info
