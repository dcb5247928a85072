// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "metrics/text_file.h"

#include "util/error.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

namespace rocm_dmabuf::metrics {
namespace {

namespace fs = std::filesystem;

std::string file_name(const std::string &process_id)
{
    return "rocm_dmabuf_" + process_id + ".prom";
}

// The collector reads only names that end in .prom.
std::string draft_of(const std::string &path)
{
    return path + ".new";
}

bool is_process_file(const fs::path &file)
{
    std::string id;
    for (int digit = 0; digit < 16; ++digit) {
        id += "[0-9a-f]";
    }
    return fnmatch(file_name(id).c_str(), file.filename().c_str(), 0) == 0;
}

bool write_all(int fd, std::string_view text)
{
    while (!text.empty()) {
        const ssize_t written = write(fd, text.data(), text.size());
        if (written < 0) {
            return false;
        }
        text.remove_prefix(written);
    }
    return true;
}

} // namespace

text_file::text_file(const std::string &folder, const std::string &process_id)
    : folder_(folder), path_(folder + "/" + file_name(process_id))
{
}

text_file::~text_file()
{
    unlink(path_.c_str());
}

void text_file::replace(const std::string &text)
{
    const std::string draft = draft_of(path_);
    // node_exporter runs as another user, whatever the job's umask is.
    constexpr mode_t readable = 0644;
    unique_fd file(
        open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, readable));
    if (!file.valid()) {
        throw errno_error("cannot make a file in " + folder_);
    }
    // Where a file system has no locks, nobody takes a file for abandoned.
    flock(file.get(), LOCK_EX | LOCK_NB);
    if (fchmod(file.get(), readable) != 0 || !write_all(file.get(), text) ||
        rename(draft.c_str(), path_.c_str()) != 0) {
        const int cause = errno;
        unlink(draft.c_str());
        throw errno_error("cannot write a file in " + folder_, cause);
    }
    locked_ = std::move(file);
}

void text_file::remove_abandoned() const
{
    std::error_code failure;
    for (fs::directory_iterator next(folder_, failure), end; next != end;
         next.increment(failure)) {
        const fs::path &path = next->path();
        if (!is_process_file(path)) {
            continue;
        }
        const unique_fd file(
            open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
        struct stat status {};
        // A living writer lets go of a file only once it has replaced it.
        if (file.valid() && flock(file.get(), LOCK_SH | LOCK_NB) == 0 &&
            fstat(file.get(), &status) == 0 && status.st_nlink != 0 &&
            status.st_uid == geteuid()) {
            unlink(draft_of(path).c_str());
            unlink(path.c_str());
        }
    }
}

} // namespace rocm_dmabuf::metrics
