// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/socket_folder.h"

#include "share/socket.h"
#include "util/error.h"

#include <sys/stat.h>

#include <filesystem>

namespace rocm_dmabuf::share {
namespace {

namespace fs = std::filesystem;

void require_guarded(const fs::path &folder)
{
    struct stat status {};
    if (stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
        throw error(error_kind::invalid_argument,
                    folder.string() + " is not a folder");
    }
    // In a user namespace, the host's root is one of the unmapped users.
    if (status.st_uid != 0 && status.st_uid != geteuid() &&
        !may_stand_for_strangers(status.st_uid)) {
        throw error(error_kind::invalid_argument,
                    folder.string() + " belongs to another user");
    }
    if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0 &&
        (status.st_mode & S_ISVTX) == 0) {
        throw error(error_kind::invalid_argument,
                    "other users may replace the files in " + folder.string() +
                        " (chmod +t stops that)");
    }
}

// A live socket refuses a client of another type with EPROTOTYPE, even before
// it listens, and never hears of it. The kernel keeps the folder locked while
// it binds, so no name that is listed is still on its way to being bound.
// https://github.com/torvalds/linux/blob/v6.12/net/unix/af_unix.c
void remove_dead_sockets(const std::string &folder)
{
    const unique_fd probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    std::error_code failure;
    for (fs::directory_iterator next(folder, failure), end; next != end;
         next.increment(failure)) {
        const std::string name = next->path().filename();
        if (name.size() != socket_name({}).size() ||
            name.rfind(socket_prefix, 0) != 0 || !is_our_socket(next->path())) {
            continue;
        }
        const socket_address address(next->path());
        if (connect(probe.get(), address.get(), address.length) != 0 &&
            errno == ECONNREFUSED) {
            unlink(next->path().c_str());
        }
    }
}

} // namespace

std::string vet_socket_folder(const std::string &folder)
{
    std::error_code failure;
    const fs::path resolved = fs::canonical(folder, failure);
    if (failure) {
        throw errno_error("cannot find '" + folder + "'", failure.value());
    }
    const size_t longest =
        sizeof(sockaddr_un::sun_path) - socket_name({}).size() - 2;
    if (resolved.native().size() > longest) {
        throw error(error_kind::invalid_argument,
                    resolved.string() + " is longer than " +
                        std::to_string(longest) + " characters");
    }
    fs::path walked;
    for (const fs::path &step : resolved) {
        require_guarded(walked /= step);
    }
    return resolved;
}

folder_socket::folder_socket(const std::string &folder,
                             const random_id &exporter)
    : path_(folder + "/" + socket_name(exporter)), listener_(open_socket())
{
    remove_dead_sockets(folder);
    const socket_address address(path_);
    // The file takes its mode from the socket.
    if (fchmod(listener(), S_IRUSR | S_IWUSR) != 0 ||
        bind(listener(), address.get(), address.length) != 0) {
        throw errno_error("cannot make a socket in " + folder);
    }
    if (listen(listener(), SOMAXCONN) != 0) {
        const int cause = errno;
        unlink(path_.c_str());
        throw errno_error("cannot listen in " + folder, cause);
    }
}

folder_socket::~folder_socket()
{
    if (getpid() == maker_) {
        unlink(path_.c_str());
    }
}

} // namespace rocm_dmabuf::share
