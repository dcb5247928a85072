// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace rocm_dmabuf {

enum class error_kind {
    invalid_argument,
    invalid_address,
    out_of_range,
    no_memory,
    no_descriptors,
    no_device,
    unsupported,
    stale_key,
    peer_gone,
    timed_out,
    busy,
    io,
};

/// A failure whose message names its cause in words that a user can act on.
class error : public std::runtime_error {
public:
    error(error_kind kind, const std::string &message)
        : std::runtime_error(message), kind_(kind)
    {
    }

    error_kind kind() const noexcept { return kind_; }

private:
    error_kind kind_;
};

inline bool has_kind(const std::exception &failure, error_kind kind)
{
    const auto *ours = dynamic_cast<const error *>(&failure);
    return ours != nullptr && ours->kind() == kind;
}

inline error errno_error(const std::string &what, int code = errno)
{
    const std::string message =
        what + ": " + std::generic_category().message(code);
    if (code == EMFILE) {
        return {error_kind::no_descriptors,
                message + " (EMFILE; raise ulimit -n)"};
    }
    return {code == ENOMEM ? error_kind::no_memory : error_kind::io, message};
}

} // namespace rocm_dmabuf
