// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/launcher/run_directory.h"

#include "sim/launcher/failure.h"
#include "sim/machine/description.h"
#include "sim/machine/system.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <cstdlib>
#include <filesystem>

namespace rocm_dmabuf::sim {
namespace {

namespace fs = std::filesystem;

constexpr const char *outer_prefix = "rocm-dmabuf-sim.";
constexpr const char *inner_prefix = "machine-";
constexpr mode_t unlistable_mode = 0711;

std::string default_parent()
{
    // Containers often get only 64 MiB there, and running out is a SIGBUS.
    constexpr uint64_t enough_bytes = uint64_t{1} << 30;
    constexpr const char *memory = "/dev/shm";
    struct statvfs space {};
    if (access(memory, W_OK) == 0 && statvfs(memory, &space) == 0 &&
        space.f_blocks * space.f_frsize >= enough_bytes) {
        return fs::canonical(memory);
    }
    return fs::canonical(fs::temp_directory_path());
}

std::string secret_name()
{
    std::array<uint64_t, 2> random{};
    if (getrandom(random.data(), sizeof(random), 0) != sizeof(random)) {
        throw_errno("cannot get random bytes");
    }
    return inner_prefix + std::to_string(random[0]) + std::to_string(random[1]);
}

unique_fd open_directory(const std::string &path)
{
    return unique_fd(
        open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

void remove_if_abandoned(const fs::path &outer)
{
    const unique_fd directory = open_directory(outer);
    struct stat status {};
    if (fstat(directory.get(), &status) != 0 || status.st_uid != geteuid() ||
        flock(directory.get(), LOCK_EX | LOCK_NB) != 0) {
        return;
    }
    // An empty one may belong to a launcher that is about to lock it.
    std::error_code error;
    const fs::directory_iterator first(outer, error);
    if (first != fs::directory_iterator() &&
        starts_with(first->path().filename().native(), inner_prefix)) {
        fs::remove_all(outer, error);
    }
}

} // namespace

run_directory::run_directory(const std::string &parent)
    : parent_(parent.empty() ? default_parent() : parent),
      outer_(parent_ + '/' + outer_prefix + "XXXXXX")
{
    const std::string problem = "cannot create a directory in " + parent_;
    const std::string secret = secret_name();
    if (outer_.size() + secret.size() + sizeof("//root") >
        description::max_directory) {
        throw_errno(problem, ENAMETOOLONG);
    }
    if (mkdtemp(outer_.data()) == nullptr) {
        throw_errno(problem);
    }
    inner_ = outer_ + '/' + secret;
    lock_ = open_directory(outer_);
    if (flock(lock_.get(), LOCK_EX) != 0 ||
        fchmod(lock_.get(), unlistable_mode) != 0 ||
        mkdir(inner_.c_str(), unlistable_mode) != 0) {
        const int error = errno;
        rmdir(outer_.c_str());
        throw_errno(problem, error);
    }
}

run_directory::~run_directory()
{
    std::error_code error;
    fs::remove_all(outer_, error);
    for (fs::directory_iterator entry(parent_, error);
         entry != fs::directory_iterator(); entry.increment(error)) {
        if (starts_with(entry->path().filename().native(), outer_prefix)) {
            remove_if_abandoned(entry->path());
        }
    }
}

} // namespace rocm_dmabuf::sim
