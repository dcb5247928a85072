// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "path/fake_root.h"

#include <optional>

namespace rocm_dmabuf::test {

/// A temporary folder that a test shares with its jobs. Those run the test
/// again, and get the same one.
class job_folder {
public:
    job_folder()
    {
        if (std::getenv(variable) == nullptr) {
            setenv(variable, owned_.emplace().path().c_str(), 1);
        }
        path = std::getenv(variable);
    }
    ~job_folder()
    {
        if (owned_) {
            unsetenv(variable);
        }
    }

    std::string path;

private:
    static constexpr const char *variable = "ROCM_DMABUF_TEST_FOLDER";

    std::optional<fake_root> owned_;
};

} // namespace rocm_dmabuf::test
