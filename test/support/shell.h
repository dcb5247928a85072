// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/error.h"

#include <sys/wait.h>

#include <cstdio>
#include <string>

namespace rocm_dmabuf::test {

struct shell_outcome {
    int status = -1;
    std::string output;

    size_t count(const std::string &part) const
    {
        size_t found = 0;
        for (size_t at = output.find(part); at != std::string::npos;
             at = output.find(part, at + 1)) {
            ++found;
        }
        return found;
    }
};

inline shell_outcome run_shell(const std::string &script)
{
    shell_outcome result;
    FILE *shell = ::popen(script.c_str(), "r");
    if (shell == nullptr) {
        throw errno_error("popen");
    }
    for (int c = std::fgetc(shell); c != EOF; c = std::fgetc(shell)) {
        result.output += static_cast<char>(c);
    }
    result.status = WEXITSTATUS(::pclose(shell));
    return result;
}

inline bool has_program(const std::string &name)
{
    return run_shell("command -v " + name).status == 0;
}

} // namespace rocm_dmabuf::test
