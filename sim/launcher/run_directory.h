// SPDX-License-Identifier: BSD-3-Clause
// The temporary home of one machine.
#pragma once

#include "util/unique_fd.h"

#include <string>

namespace rocm_dmabuf::sim {

/// Two nested directories. Only its owner can list the outer one, and the inner
/// one has a random name, so a process gets in if it inherited that name,
/// whichever user it has become.
class run_directory {
public:
    /// Chooses the parent if that is empty. Throws std::system_error.
    explicit run_directory(const std::string &parent);
    run_directory(const run_directory &) = delete;
    /// Also removes what launchers that were killed have left in the parent.
    ~run_directory();

    const std::string &path() const { return inner_; }

private:
    std::string parent_;
    std::string outer_;
    std::string inner_;
    /// Tells other launchers that the directory is in use.
    unique_fd lock_;
};

} // namespace rocm_dmabuf::sim
