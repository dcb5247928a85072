// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/watcher.h"

#include "rocm/exit_guard.h"
#include "share/claims.h"
#include "util/error.h"
#include "util/thread.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

namespace rocm_dmabuf::share {
namespace {

using std::chrono::milliseconds;

// The end of a copy rings no bell.
constexpr milliseconds copy_check_period{1};
constexpr milliseconds slow_check_period{250};
constexpr milliseconds never = milliseconds::max();

void listen_to(int epoll, int fd)
{
    epoll_event edges{EPOLLIN | EPOLLET, {}};
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &edges) != 0) {
        throw errno_error("cannot watch a peer");
    }
}

} // namespace

void watcher::add(const ledger_view &book, claimant &writes)
{
    const lock_guard setup(setup_mutex_);
    try {
        if (!thread_.joinable()) {
            start();
        }
        const lock_guard lock(mutex_);
        std::map<const ledger_view *, watched> added{{&book, {&writes}}};
        listen_to(epoll_.get(), writes.file());
        peers_.merge(added);
    } catch (const std::exception &) {
        stop_if_needless();
        throw;
    }
    eventfd_write(wakeup_.get(), 1);
}

void watcher::remove(const ledger_view &book) noexcept
{
    const lock_guard setup(setup_mutex_);
    {
        const lock_guard lock(mutex_);
        const auto removed = peers_.extract(&book);
        // Closing it would not do, since other processes share the file.
        if (removed) {
            epoll_ctl(epoll_.get(), EPOLL_CTL_DEL,
                      removed.mapped().writes->file(), nullptr);
        }
    }
    stop_if_needless();
}

void watcher::start()
{
    epoll_.reset(epoll_create1(EPOLL_CLOEXEC));
    wakeup_.reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!epoll_.valid() || !wakeup_.valid()) {
        throw errno_error("cannot watch a peer");
    }
    listen_to(epoll_.get(), wakeup_.get());
    thread_ = start_thread("rocm_ipc_watch", [this] { run(); });
}

void watcher::stop_if_needless() noexcept
{
    {
        const lock_guard lock(mutex_);
        if (!peers_.empty()) {
            return;
        }
        closing_ = true;
    }
    if (thread_.joinable()) {
        eventfd_write(wakeup_.get(), 1);
        thread_.join();
    }
    epoll_.reset();
    wakeup_.reset();
    const lock_guard lock(mutex_);
    closing_ = false;
}

void watcher::run()
{
    for (;;) {
        milliseconds pause = never;
        {
            const lock_guard lock(mutex_);
            const rocm::exit_guard guard;
            if (closing_ || guard.exiting()) {
                return;
            }
            for (auto &[book, state] : peers_) {
                pause = std::min(pause, look_at(*book, state));
            }
        }
        std::array<epoll_event, 64> ignored;
        epoll_wait(epoll_.get(), ignored.data(), ignored.size(),
                   pause == never ? -1 : static_cast<int>(pause.count()));
    }
}

bool watcher::sweep(const ledger_view &book, claimant &writes)
{
    if (writes.claims_any_revoked(book)) {
        cache_.release_finished();
    }
    return cache_.sweep(book) && !writes.claims_any_revoked(book);
}

milliseconds watcher::look_at(const ledger_view &book, watched &state)
{
    if (state.is_gone) {
        return never;
    }
    const bool alive = book.exporter_alive();
    const uint32_t epoch = book.epoch();
    if (std::exchange(state.seen, epoch) != epoch) {
        state.awaited_until = clock::now() + release_timeout;
    }
    if (!alive || epoch != state.swept) {
        state.swept =
            sweep(book, *state.writes) ? std::optional(epoch) : std::nullopt;
    }
    if (!state.swept) {
        // A pointer that was handed out may hold a buffer for good.
        return clock::now() < state.awaited_until ? copy_check_period
                                                  : slow_check_period;
    }
    state.is_gone = !alive;
    return never;
}

} // namespace rocm_dmabuf::share
