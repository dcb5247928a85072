#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace rocm_dmabuf {

enum class fault {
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
    io,
};

/// A failure whose message names its cause in words that a user can act on.
class error : public std::runtime_error {
public:
    error(fault kind, const std::string &message)
        : std::runtime_error(message), kind_(kind)
    {
    }

    fault kind() const noexcept { return kind_; }

private:
    fault kind_;
};

inline bool is_fault(const std::exception &failure, fault kind)
{
    const auto *ours = dynamic_cast<const error *>(&failure);
    return ours != nullptr && ours->kind() == kind;
}

inline error errno_error(const std::string &what, int code = errno)
{
    const std::string message =
        what + ": " + std::generic_category().message(code);
    if (code == EMFILE) {
        return {fault::no_descriptors, message + " (EMFILE; raise ulimit -n)"};
    }
    return {code == ENOMEM ? fault::no_memory : fault::io, message};
}

} // namespace rocm_dmabuf
