// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/error.h"

#include <pthread.h>

#include <csignal>
#include <functional>
#include <thread>

namespace rocm_dmabuf {

/// A thread that takes none of the application's signals.
inline std::thread start_thread(const char *name, std::function<void()> body)
{
    struct blocked_signals {
        blocked_signals()
        {
            sigset_t all;
            sigfillset(&all);
            pthread_sigmask(SIG_SETMASK, &all, &before);
        }
        ~blocked_signals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
        sigset_t before{};
    } const inherited;

    try {
        return std::thread([name, body = std::move(body)] {
            pthread_setname_np(pthread_self(), name);
            body();
        });
    } catch (const std::system_error &failure) {
        throw errno_error(std::string("cannot start the thread ") + name,
                          failure.code().value());
    }
}

} // namespace rocm_dmabuf
