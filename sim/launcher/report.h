// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "sim/machine/machine.h"
#include "util/unique_fd.h"

#include <string>

namespace rocm_dmabuf::sim {

/// The destination of --report. Failures throw std::system_error.
class report_file {
public:
    /// Opens it at once, so that a bad path is noticed before a long run.
    explicit report_file(const std::string &path);

    /// Writes one JSON object that maps each counter's name to its value.
    void write(const machine &finished) const;

private:
    std::string path_;
    unique_fd file_;
};

} // namespace rocm_dmabuf::sim
