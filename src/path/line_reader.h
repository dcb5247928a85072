// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace rocm_dmabuf::path {

struct read_result {
    /// 0, or an errno: from the system, EINVAL if the file is not a regular
    /// one, EFBIG if it is over the limit, EBADMSG if its gzip data is damaged.
    int error = 0;

    /// What went wrong, for people.
    std::string problem() const;
};

/// Calls `visit` with each non-blank line of a plain or gzipped file, trimmed,
/// until it returns false. Reads about `byte_limit` bytes at most, and never
/// blocks on a FIFO.
read_result read_lines(const std::string &file, size_t byte_limit,
                       const std::function<bool(std::string_view)> &visit);

/// Of a file that holds one value. Empty if it cannot be read.
std::string first_line(const std::string &file);

} // namespace rocm_dmabuf::path
