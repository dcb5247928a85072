// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Where processes meet that do not share a network namespace.

#include "share/protocol.h"
#include "util/parent_only_fd.h"

namespace rocm_dmabuf::share {

/// The absolute path of a folder in which no other user can replace our files.
/// Throws if it is anything else, or too long for a socket's name.
std::string vet_socket_folder(const std::string &folder);

/// An exporter's socket in such a folder, which only its user may connect to.
/// The file goes with it.
class folder_socket {
public:
    /// Also removes what this user's dead processes have left there.
    folder_socket(const std::string &folder, const random_id &exporter);
    folder_socket(const folder_socket &) = delete;
    ~folder_socket();

    int listener() const { return listener_.get(); }

private:
    const pid_t maker_ = getpid();
    const std::string path_;
    const parent_only_fd listener_;
};

} // namespace rocm_dmabuf::share
