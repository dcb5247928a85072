// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/machine/system.h"

#include "util/unique_fd.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <thread>

namespace rocm_dmabuf::sim {
namespace {

std::thread thread_without_signals(std::function<void()> body)
{
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    std::thread thread;
    try {
        thread = std::thread(std::move(body));
    } catch (const std::system_error &error) {
        fatal("cannot start a thread: %s", error.what());
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return thread;
}

} // namespace

void fatal(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("rocm-dmabuf-sim: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

mapping::mapping(int fd, size_t size)
{
    const long address = syscall(SYS_mmap, nullptr, size,
                                 PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0L);
    if (address != -1) {
        data_ = reinterpret_cast<char *>(address);
        size_ = size;
        // A core dump would fill in the holes.
        syscall(SYS_madvise, data_, size_, MADV_DONTDUMP);
    }
}

mapping::~mapping()
{
    if (valid()) {
        syscall(SYS_munmap, data_, size_);
    }
}

void mapping::hide_from_children() const
{
    syscall(SYS_madvise, data_, size_, MADV_DONTFORK);
}

int mapping::duplicate(void *address, size_t size, int protection) const
{
    // With an old size of zero, mremap copies a shared mapping.
    if (syscall(SYS_mremap, data_, 0L, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                address) == -1 ||
        syscall(SYS_mprotect, address, size, protection) != 0 ||
        syscall(SYS_madvise, address, size, MADV_DOFORK) != 0) {
        return errno;
    }
    return 0;
}

int with_free_descriptors(const std::function<int()> &work)
{
    int error = work();
    if (error == EMFILE) {
        thread_without_signals([&] {
            if (syscall(SYS_close_range, 0, UINT_MAX, CLOSE_RANGE_UNSHARE) ==
                0) {
                error = work();
            }
        }).join();
    }
    return error;
}

int open_text(std::string_view text, int flags)
{
    unique_fd copy(
        memfd_create("text", (flags & O_CLOEXEC) != 0 ? MFD_CLOEXEC : 0));
    if (!copy.valid() || pwrite(copy.get(), text.data(), text.size(), 0) < 0) {
        return -1;
    }
    return copy.release();
}

void start_device_thread(const char *name, std::function<void()> body)
{
    thread_without_signals([name, body = std::move(body)] {
        prctl(PR_SET_NAME, name);
        // The default slack of 50 us would dominate every short sleep.
        prctl(PR_SET_TIMERSLACK, 1L);
        body();
    }).detach();
}

} // namespace rocm_dmabuf::sim
