// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/unique_fd.h"

#include <string>

namespace rocm_dmabuf::metrics {

/// One process's file in the folder of node_exporter's textfile collector. A
/// lock on it tells other processes that its writer lives. It goes with this
/// object.
class text_file {
public:
    text_file(const std::string &folder, const std::string &process_id);
    text_file(const text_file &) = delete;
    ~text_file();

    /// A reader sees all of the old text or all of the new. Throws on failure,
    /// which leaves the old.
    void replace(const std::string &text);

    /// Removes what this user's dead processes have left in the folder.
    void remove_abandoned() const;

private:
    const std::string folder_;
    const std::string path_;
    unique_fd locked_;
};

} // namespace rocm_dmabuf::metrics
