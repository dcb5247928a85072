#include "config.h"

#include "rocm/process.h"

#include "util/error.h"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

namespace rocm_dmabuf::rocm {
namespace {

struct process_state {
    std::recursive_mutex vmm;
    std::shared_mutex exit;
    std::atomic<bool> exiting{false};
    bool forked = false;
};

process_state &state()
{
    // Never destroyed: threads and hooks run during exit.
    static auto *const instance = new process_state;
    return *instance;
}

void on_exit_started()
{
    if (!state().forked) {
        state().exiting = true;
        const std::lock_guard wait_for_guards(state().exit);
    }
}

} // namespace

void watch_process()
{
    state();
    if (pthread_atfork(nullptr, nullptr, [] { state().forked = true; }) != 0 ||
        std::atexit(on_exit_started) != 0) {
        throw errno_error("cannot register fork and exit handlers", ENOMEM);
    }
}

bool in_forked_child()
{
    return state().forked;
}

bool is_exiting()
{
    return state().exiting;
}

std::unique_lock<std::recursive_mutex> vmm_lock()
{
    if (state().forked) {
        return {};
    }
    return std::unique_lock(state().vmm);
}

exit_guard::exit_guard() : lock_(state().exit), exiting_(state().exiting) {}

std::thread start_thread(const char *name, std::function<void()> body)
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

} // namespace rocm_dmabuf::rocm
