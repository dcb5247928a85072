// SPDX-License-Identifier: BSD-3-Clause
// The C library's ways to open a file.
#include "config.h"

#include "sim/gpu/memory_figures.h"
#include "sim/gpu/nodes.h"
#include "sim/gpu/proc_maps.h"
#include "sim/machine/buffer_store.h"
#include "sim/preload/next.h"
#include "sim/preload/simulated_path.h"
#include "sim/process/faults.h"
#include "sim/process/process.h"

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

using namespace rocm_dmabuf;
using namespace rocm_dmabuf::sim;

namespace {

/// Opens what is not a plain file of the simulated tree.
std::optional<int> open_special(const simulated_path &target, int flags)
{
    const std::string_view name = target.name();
    if (name == "/dev/kfd") {
        // The first hsa_init() is over before ROCr's table can be wrapped.
        if (const int error = enter_function("hsa_init"); error != 0) {
            errno = error;
            return -1;
        }
        return open_kfd(flags);
    }
    if (const auto minor = render_minor_of(name); minor.has_value()) {
        return open_render_node(*minor, flags);
    }
    if (name == "/proc/self/maps" && kfd_opened()) {
        return open_proc_maps(flags);
    }
    if (const auto text = memory_figures(name, target.real());
        text.has_value()) {
        return open_text(*text, flags);
    }
    if (name == "/proc/kallsyms") {
        count(counter::kallsyms_opens);
    }
    return std::nullopt;
}

/// Unlike the file that stands for it, a dma-buf cannot be opened again through
/// /proc/PID/fd.
bool reopened_dmabuf(std::string_view path, int fd)
{
    buffer_key key{};
    return (starts_with(path, "/proc/") || starts_with(path, "/dev/fd/")) &&
           path.find("/fd/") != std::string_view::npos &&
           find_machine() != nullptr &&
           buffer_store(this_machine()).identify(fd, key) == 0;
}

int open_file(int directory, const char *path, int flags, mode_t mode)
{
    static auto *const next = next_definition(openat, "openat");
    const simulated_path target(path, directory);
    if (const auto fd = open_special(target, flags); fd.has_value()) {
        return *fd;
    }
    const int fd = next(directory, target.real(), flags, mode);
    if (fd >= 0 && reopened_dmabuf(path, fd)) {
        close(fd);
        errno = ENXIO;
        return -1;
    }
    return fd;
}

mode_t mode_argument(int flags, va_list arguments)
{
    const bool creates =
        (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
    return creates ? va_arg(arguments, mode_t) : 0;
}

} // namespace

extern "C" {

int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    const mode_t mode = mode_argument(flags, arguments);
    va_end(arguments);
    return open_file(AT_FDCWD, path, flags, mode);
}

int openat(int directory, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    const mode_t mode = mode_argument(flags, arguments);
    va_end(arguments);
    return open_file(directory, path, flags, mode);
}

int __open_2(const char *path, int flags)
{
    return open_file(AT_FDCWD, path, flags, 0);
}

int __openat_2(int directory, const char *path, int flags)
{
    return open_file(directory, path, flags, 0);
}

FILE *fopen(const char *path, const char *mode)
{
    static auto *const next = next_definition(fopen, "fopen");
    const simulated_path target(path);
    const auto fd =
        open_special(target, strchr(mode, 'e') != nullptr ? O_CLOEXEC : 0);
    if (!fd.has_value()) {
        return next(target.real(), mode);
    }
    unique_fd opened(*fd);
    FILE *stream = opened.valid() ? fdopen(opened.get(), mode) : nullptr;
    if (stream != nullptr) {
        opened.release();
    }
    return stream;
}

FILE *freopen(const char *path, const char *mode, FILE *stream)
{
    static auto *const next = next_definition(freopen, "freopen");
    return next(simulated_path(path).real(), mode, stream);
}

// On a 64-bit system these are the same functions.
int open64(const char *, int, ...) __attribute__((alias("open")));
int openat64(int, const char *, int, ...) __attribute__((alias("openat")));
int __open64_2(const char *, int) __attribute__((alias("__open_2")));
int __openat64_2(int, const char *, int) __attribute__((alias("__openat_2")));
FILE *fopen64(const char *, const char *) __attribute__((alias("fopen")));
FILE *freopen64(const char *, const char *, FILE *)
    __attribute__((alias("freopen")));

} // extern "C"
