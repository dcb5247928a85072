// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/launcher/report.h"

#include "sim/launcher/failure.h"
#include "sim/machine/counter_catalog.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>

namespace rocm_dmabuf::sim {

report_file::report_file(const std::string &path)
    : path_(path),
      file_(path == "-"
                ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)
                : open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                       DEFFILEMODE))
{
    if (!file_.valid()) {
        throw_errno("--report=" + path_);
    }
}

void report_file::write(const machine &finished) const
{
    const counter_catalog catalog(finished);
    std::string text;
    for (const std::string &name : catalog.names()) {
        uint64_t value = 0;
        if (const int error = catalog.read(name, value); error != 0) {
            throw_errno("cannot read " + name, error);
        }
        // Most functions are never called.
        if (value != 0 || !starts_with(name, "calls.")) {
            text += text.empty() ? "{\n" : ",\n";
            text += "  \"" + name + "\": " + std::to_string(value);
        }
    }
    if (dprintf(file_.get(), "%s\n}\n", text.c_str()) < 0) {
        throw_errno("--report=" + path_);
    }
}

} // namespace rocm_dmabuf::sim
