// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/error.h"

#include <sys/resource.h>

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

/// While it lives, opening a file fails with EMFILE.
class no_descriptors {
public:
    no_descriptors()
    {
        ::getrlimit(RLIMIT_NOFILE, &saved_);
        const rlimit none = {0, saved_.rlim_max};
        ::setrlimit(RLIMIT_NOFILE, &none);
    }
    no_descriptors(const no_descriptors &) = delete;
    no_descriptors &operator=(const no_descriptors &) = delete;
    ~no_descriptors() { ::setrlimit(RLIMIT_NOFILE, &saved_); }

private:
    rlimit saved_{};
};

} // namespace rocm_dmabuf::test
