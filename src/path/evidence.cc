// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "path/evidence.h"

#include <cerrno>
#include <system_error>

namespace rocm_dmabuf::path {

const char *name_of(answer value)
{
    switch (value) {
    case answer::yes:
        return "yes";
    case answer::no:
        return "no";
    case answer::unknown:
        break;
    }
    return "unknown";
}

bool is_transient(int error)
{
    return error == ENOMEM || error == EMFILE || error == ENFILE ||
           error == EAGAIN || error == EINTR || error == EBUSY;
}

std::string describe_errno(int error)
{
    const std::string text = std::generic_category().message(error);
    return error == EMFILE ? text + " (EMFILE)" : text;
}

} // namespace rocm_dmabuf::path
