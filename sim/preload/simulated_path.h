// SPDX-License-Identifier: BSD-3-Clause
// Decides which file a path names on the simulated machine.
#pragma once

#include "sim/machine/description.h"

#include <fcntl.h>

#include <climits>
#include <string_view>

namespace rocm_dmabuf::sim {

/// Allocates nothing and leaves errno alone, so it is safe wherever open() is.
class simulated_path {
public:
    explicit simulated_path(const char *path, int directory = AT_FDCWD);
    simulated_path(const simulated_path &) = delete;

    /// What to give to the host's kernel.
    const char *real() const { return real_; }
    /// The absolute path, if the simulator has a say in it, or else empty.
    std::string_view name() const { return name_; }

private:
    char *path_start() { return text_.data() + description::max_directory; }
    bool make_absolute(const char *path, int directory);
    bool exists_below(std::string_view root, std::string_view part);
    void place_below(std::string_view root);
    void redirect(std::string_view absolute);

    const char *real_;
    std::string_view name_;
    /// The path, with room for a root in front of it.
    std::array<char, description::max_directory + PATH_MAX> text_;
};

/// The path by which programs know a file, given its real, canonical one.
std::string_view visible_path(std::string_view real);

} // namespace rocm_dmabuf::sim
