// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/error.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace rocm_dmabuf::test {

/// A temporary folder that stands for "/".
class fake_root {
public:
    fake_root()
        : path_(std::filesystem::temp_directory_path() / "fake-root-XXXXXX")
    {
        if (::mkdtemp(path_.data()) == nullptr) {
            throw errno_error(path_);
        }
    }
    fake_root(const fake_root &) = delete;
    fake_root &operator=(const fake_root &) = delete;
    ~fake_root()
    {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    const std::string &path() const { return path_; }

    /// The real name of a file, whose folders then exist.
    std::string place(const std::string &file) const
    {
        const std::filesystem::path real = path_ + file;
        std::filesystem::create_directories(real.parent_path());
        return real;
    }

    void write(const std::string &file, const std::string &content) const
    {
        std::ofstream(place(file), std::ios::binary) << content;
    }

private:
    std::string path_;
};

inline std::string content_of(const std::string &file)
{
    std::ifstream in(file);
    return {std::istreambuf_iterator<char>(in), {}};
}

} // namespace rocm_dmabuf::test
