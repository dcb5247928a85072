// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/watcher.h"

#include "rocm/runtime/exit_guard.h"
#include "util/error.h"
#include "util/thread.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>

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

void watcher::add(const files_ptr &files)
{
    const lock_guard setup(setup_mutex_);
    const lock_guard lock(mutex_);
    peer_map added{{files.get(), {files}}};
    if (!epoll_.valid()) {
        start();
    }
    listen_to(epoll_.get(), files->bell.get());
    peers_.merge(added);
    eventfd_write(wakeup_.get(), 1);
}

watcher::peer_map::node_type watcher::take_out(peer_map::iterator which)
{
    // Closing it would not do, since other processes share the file.
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, which->first->bell.get(), nullptr);
    return peers_.extract(which);
}

void watcher::remove(const exporter_files &files) noexcept
{
    const lock_guard setup(setup_mutex_);
    std::thread ending;
    {
        const lock_guard lock(mutex_);
        const auto found = peers_.find(&files);
        if (found == peers_.end()) {
            return;
        }
        take_out(found);
        if (!peers_.empty()) {
            return;
        }
        eventfd_write(wakeup_.get(), 1);
        ending = std::move(thread_);
    }
    if (ending.joinable()) {
        ending.join();
    }
}

void watcher::start()
{
    unique_fd epoll(epoll_create1(EPOLL_CLOEXEC));
    unique_fd wakeup(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!epoll.valid() || !wakeup.valid()) {
        throw errno_error("cannot watch a peer");
    }
    listen_to(epoll.get(), wakeup.get());
    thread_ =
        start_thread("rocm_ipc_watch", [this, fd = epoll.get()] { run(fd); });
    epoll_ = std::move(epoll);
    wakeup_ = std::move(wakeup);
}

void watcher::run(int epoll)
{
    for (;;) {
        milliseconds pause = slow_check_period;
        {
            const lock_guard lock(mutex_);
            const rocm::exit_guard guard;
            try {
                pause = guard.exiting() ? never : look_at_all();
            } catch (const std::bad_alloc &) {
                // The next round makes up for it.
            }
            if (guard.exiting() || peers_.empty()) {
                epoll_.reset();
                wakeup_.reset();
                // Unless `remove` is waiting, nobody may ever come to join it.
                if (thread_.joinable()) {
                    thread_.detach();
                }
                return;
            }
        }
        std::array<epoll_event, 64> ignored;
        epoll_wait(epoll, ignored.data(), ignored.size(),
                   pause == never ? -1 : static_cast<int>(pause.count()));
    }
}

milliseconds watcher::look_at_all()
{
    milliseconds pause = never;
    for (auto next = peers_.begin(); next != peers_.end();) {
        const auto current = next++;
        watched &peer = current->second;
        hear(peer);
        forget_released(peer);
        if (!peer.lingering.empty()) {
            // A pointer that was handed out may hold a buffer for good.
            pause = std::min(pause, clock::now() < peer.awaited_until
                                        ? copy_check_period
                                        : slow_check_period);
        } else if (peer.has_left) {
            take_out(current);
        }
    }
    return pause;
}

void watcher::hear(watched &peer)
{
    const ledger_view &book = peer.files->book;
    claimant &claims = *peer.files->claims;
    const bool has_left = !book.exporter_alive();
    uint64_t heard = peer.heard.value_or(0);
    std::optional<std::vector<uint64_t>> ended = book.news_since(heard);
    if (!ended || !peer.heard || has_left != peer.has_left) {
        ended = claims.revoked_in(book);
        peer.lingering.clear();
    }
    peer.heard.reset();
    for (const uint64_t serial : *ended) {
        cache_.drop(book, serial);
        if (claims.has(serial)) {
            peer.lingering.push_back(serial);
            peer.awaited_until = clock::now() + release_timeout;
        }
    }
    peer.heard = heard;
    peer.has_left = has_left;
    claims.note_heard(heard);
}

void watcher::forget_released(watched &peer)
{
    std::vector<uint64_t> &serials = peer.lingering;
    if (!serials.empty()) {
        cache_.release_finished();
    }
    serials.erase(std::remove_if(serials.begin(), serials.end(),
                                 [&](uint64_t each) {
                                     return !peer.files->claims->has(each);
                                 }),
                  serials.end());
}

} // namespace rocm_dmabuf::share
