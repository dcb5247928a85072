// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/bell.h"

#include "util/error.h"

#include <fcntl.h>
#include <pthread.h>

#include <array>
#include <map>
#include <mutex>

namespace rocm_dmabuf::share {

/// A forked child that kept a writing end would hide its parent's death.
struct bell::open_bells {
    std::mutex mutex;
    std::map<int, int> reading_by_writing;

    static open_bells &get()
    {
        // Never destroyed: a domain may be closed during exit.
        static open_bells *const all = [] {
            const int code = pthread_atfork([] { get().mutex.lock(); },
                                            [] { get().mutex.unlock(); },
                                            [] { get().disarm_in_child(); });
            if (code != 0) {
                throw errno_error("cannot register a fork handler", code);
            }
            return new open_bells;
        }();
        return *all;
    }

    // Replaced, not closed, so that no other file takes the number.
    void disarm_in_child()
    {
        for (const auto &[writing, reading] : reading_by_writing) {
            dup3(reading, writing, O_CLOEXEC);
        }
        mutex.unlock();
    }
};

bell::bell() : all_(open_bells::get())
{
    const std::lock_guard lock(all_.mutex);
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
        throw errno_error("cannot create a pipe for importers");
    }
    reading_.reset(ends[0]);
    writing_.reset(ends[1]);
    all_.reading_by_writing[ends[1]] = ends[0];
}

bell::~bell()
{
    const std::lock_guard lock(all_.mutex);
    all_.reading_by_writing.erase(writing_.get());
    writing_.reset();
}

// Some kernels wake readers only when an empty pipe is written to, and epoll
// drops an edge unless the pipe is still readable.
void bell::ring() noexcept
{
    char byte = 0;
    [[maybe_unused]] ssize_t moved = read(reading_.get(), &byte, 1);
    moved = write(writing_.get(), &byte, 1);
}

} // namespace rocm_dmabuf::share
