// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/runtime/exit_guard.h"

#include "util/fork.h"
#include "util/mutex.h"

#include <atomic>
#include <cstdlib>

namespace rocm_dmabuf::rocm {
namespace {

// Neither has a destructor that does anything, so both outlast exit().
ranked_shared_mutex guards{lock_rank::exit};
std::atomic<bool> exit_started{false};

void on_exit_started()
{
    exit_started = true;
    const lock_guard wait_for_guards(guards);
}

} // namespace

void watch_exit()
{
    if (std::atexit(unless_forked<on_exit_started>) != 0) {
        throw errno_error("cannot register an exit handler", ENOMEM);
    }
}

bool is_exiting()
{
    return exit_started;
}

exit_guard::exit_guard() : lock_(guards), exiting_(exit_started) {}

} // namespace rocm_dmabuf::rocm
