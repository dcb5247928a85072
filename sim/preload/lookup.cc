// SPDX-License-Identifier: BSD-3-Clause
// The C library's ways to examine files and directories.
#include "config.h"

#include "sim/preload/next.h"
#include "sim/preload/simulated_path.h"

#include <dirent.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

using namespace rocm_dmabuf::sim;

namespace {

// On a 64-bit system each pair of structures is the same.
static_assert(sizeof(struct stat) == sizeof(struct stat64));
static_assert(sizeof(glob_t) == sizeof(glob64_t));

int status_of(int directory, const char *path, void *status, int flags)
{
    static auto *const next = next_definition(fstatat, "fstatat");
    return next(directory, simulated_path(path, directory).real(),
                static_cast<struct stat *>(status), flags);
}

} // namespace

extern "C" {

int stat(const char *path, struct stat *status) noexcept
{
    return status_of(AT_FDCWD, path, status, 0);
}

int stat64(const char *path, struct stat64 *status) noexcept
{
    return status_of(AT_FDCWD, path, status, 0);
}

int lstat(const char *path, struct stat *status) noexcept
{
    return status_of(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

int lstat64(const char *path, struct stat64 *status) noexcept
{
    return status_of(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

int fstatat(int directory, const char *path, struct stat *status,
            int flags) noexcept
{
    return status_of(directory, path, status, flags);
}

int fstatat64(int directory, const char *path, struct stat64 *status,
              int flags) noexcept
{
    return status_of(directory, path, status, flags);
}

// Programs built for glibc before 2.33, as conda's are, call these instead.
int __xstat(int, const char *path, void *status)
{
    return status_of(AT_FDCWD, path, status, 0);
}

int __lxstat(int, const char *path, void *status)
{
    return status_of(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

int __fxstatat(int, int directory, const char *path, void *status, int flags)
{
    return status_of(directory, path, status, flags);
}

int __xstat64(int, const char *, void *) __attribute__((alias("__xstat")));
int __lxstat64(int, const char *, void *) __attribute__((alias("__lxstat")));
int __fxstatat64(int, int, const char *, void *, int)
    __attribute__((alias("__fxstatat")));

int statx(int directory, const char *path, int flags, unsigned mask,
          struct statx *status) noexcept
{
    static auto *const next = next_definition(statx, "statx");
    return next(directory, simulated_path(path, directory).real(), flags, mask,
                status);
}

int access(const char *path, int mode) noexcept
{
    static auto *const next = next_definition(access, "access");
    return next(simulated_path(path).real(), mode);
}

int faccessat(int directory, const char *path, int mode, int flags) noexcept
{
    static auto *const next = next_definition(faccessat, "faccessat");
    return next(directory, simulated_path(path, directory).real(), mode, flags);
}

int euidaccess(const char *path, int mode) noexcept
{
    return faccessat(AT_FDCWD, path, mode, AT_EACCESS);
}

int eaccess(const char *path, int mode) noexcept
{
    return euidaccess(path, mode);
}

ssize_t readlinkat(int directory, const char *path, char *target,
                   size_t size) noexcept
{
    static auto *const next = next_definition(readlinkat, "readlinkat");
    return next(directory, simulated_path(path, directory).real(), target,
                size);
}

ssize_t readlink(const char *path, char *target, size_t size) noexcept
{
    return readlinkat(AT_FDCWD, path, target, size);
}

ssize_t __readlink_chk(const char *path, char *target, size_t size,
                       size_t capacity) noexcept
{
    static auto *const next = next_definition(__readlink_chk, "__readlink_chk");
    return next(simulated_path(path).real(), target, size, capacity);
}

char *realpath(const char *path, char *result) noexcept
{
    static auto *const next = next_definition(realpath, "realpath");
    const simulated_path target(path);
    // dlsym() may find the old version, which cannot allocate the result.
    std::array<char, PATH_MAX> own{};
    char *resolved = result != nullptr ? result : own.data();
    if (next(target.real(), resolved) == nullptr) {
        return nullptr;
    }
    if (!target.name().empty()) {
        const std::string_view visible = visible_path(resolved);
        memmove(resolved, visible.data(), visible.size() + 1);
    }
    return result != nullptr ? result : strdup(resolved);
}

char *__realpath_chk(const char *path, char *result, size_t capacity) noexcept
{
    if (capacity < PATH_MAX) {
        abort();
    }
    return realpath(path, result);
}

char *canonicalize_file_name(const char *path) noexcept
{
    return realpath(path, nullptr);
}

int chdir(const char *path) noexcept
{
    static auto *const next = next_definition(chdir, "chdir");
    return next(simulated_path(path).real());
}

DIR *opendir(const char *path)
{
    static auto *const next = next_definition(opendir, "opendir");
    return next(simulated_path(path).real());
}

int scandir(const char *path, dirent ***entries, int (*filter)(const dirent *),
            int (*order)(const dirent **, const dirent **))
{
    static auto *const next = next_definition(scandir, "scandir");
    return next(simulated_path(path).real(), entries, filter, order);
}

int scandir64(const char *path, dirent64 ***entries,
              int (*filter)(const dirent64 *),
              int (*order)(const dirent64 **, const dirent64 **))
{
    static auto *const next = next_definition(scandir64, "scandir64");
    return next(simulated_path(path).real(), entries, filter, order);
}

// Left alone, glob() calls the C library's internal opendir() and stat().
int glob(const char *pattern, int flags, int (*on_error)(const char *, int),
         glob_t *result) noexcept
{
    static auto *const next = next_definition(glob, "glob");
    if ((flags & GLOB_ALTDIRFUNC) == 0) {
        result->gl_opendir = [](const char *path) -> void * {
            return opendir(path);
        };
        result->gl_readdir = [](void *directory) {
            return readdir(static_cast<DIR *>(directory));
        };
        result->gl_closedir = [](void *directory) {
            closedir(static_cast<DIR *>(directory));
        };
        result->gl_stat = stat;
        result->gl_lstat = lstat;
    }
    return next(pattern, flags | GLOB_ALTDIRFUNC, on_error, result);
}

int glob64(const char *pattern, int flags, int (*on_error)(const char *, int),
           glob64_t *result) noexcept
{
    return glob(pattern, flags, on_error, reinterpret_cast<glob_t *>(result));
}

} // extern "C"
