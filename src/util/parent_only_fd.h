// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/error.h"
#include "util/unique_fd.h"

#include <pthread.h>

#include <mutex>
#include <set>

namespace rocm_dmabuf {

/// A descriptor by which other processes tell that this one lives. A forked
/// child closes it, since it would hide its parent's death.
class parent_only_fd {
public:
    explicit parent_only_fd(unique_fd fd) : fd_(std::move(fd))
    {
        const std::lock_guard lock(all_.mutex);
        all_.open.insert(&fd_);
    }
    parent_only_fd(const parent_only_fd &) = delete;

    ~parent_only_fd()
    {
        const std::lock_guard lock(all_.mutex);
        all_.open.erase(&fd_);
        fd_.reset();
    }

    int get() const { return fd_.get(); }

private:
    struct registry {
        std::mutex mutex;
        std::set<unique_fd *> open;

        static registry &get()
        {
            // Never destroyed: a domain may be closed during exit.
            static registry *const all = [] {
                if (const int code =
                        pthread_atfork([] { get().mutex.lock(); },
                                       [] { get().mutex.unlock(); },
                                       [] { get().close_in_child(); })) {
                    throw errno_error("cannot register a fork handler", code);
                }
                return new registry;
            }();
            return *all;
        }

        void close_in_child()
        {
            for (unique_fd *each : open) {
                each->reset();
            }
            mutex.unlock();
        }
    };

    registry &all_ = registry::get();
    unique_fd fd_;
};

} // namespace rocm_dmabuf
