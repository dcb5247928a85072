// SPDX-License-Identifier: BSD-3-Clause
// Writes the files that programs see in place of the host's.
#pragma once

#include "util/unique_fd.h"

#include <string>
#include <string_view>

namespace rocm_dmabuf::sim {

/// Paths are absolute, as the simulated machine shows them. Missing parent
/// directories are made. Failures throw std::system_error.
class file_tree {
public:
    explicit file_tree(const std::string &root);

    void directory(const std::string &path) const;
    void file(const std::string &path, std::string_view text) const;
    /// A file that holds one line.
    void attribute(const std::string &path, const std::string &value) const;
    /// A symbolic link to another path of the tree.
    void link(const std::string &path, const std::string &target) const;
    /// Something that stat() takes for a character device.
    void device_node(const std::string &path) const;

private:
    template <typename operation>
    int create(const std::string &path, const operation &make) const;
    void raw_link(const std::string &path, const std::string &text) const;

    unique_fd root_;
};

} // namespace rocm_dmabuf::sim
