// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/server.h"

#include "rocm/runtime/spare_descriptors.h"
#include "util/counters.h"
#include "util/error.h"
#include "util/thread.h"

#include <poll.h>

namespace rocm_dmabuf::share {
namespace {

using steady_clock = std::chrono::steady_clock;

void refuse(int socket, const char *reason)
{
    count(counter::ipc_refusals);
    send_reply(socket, refusal(verdict::refused, reason));
}

} // namespace

server::server(const random_id &name, std::unique_ptr<folder_socket> in_folder,
               ledger &book, handler answer)
    : ledger_(book), answer_(std::move(answer)), listener_(open_socket()),
      in_folder_(std::move(in_folder))
{
    const socket_address address(name);
    if (bind(listener_.get(), address.get(), address.length) != 0 ||
        listen(listener_.get(), SOMAXCONN) != 0) {
        throw errno_error("cannot listen for importers");
    }
}

server::~server()
{
    if (thread_.joinable()) {
        shutdown(listener_.get(), SHUT_RDWR);
        thread_.join();
    }
}

void server::start()
{
    if (!thread_.joinable()) {
        thread_ = start_thread("rocm_ipc_server", [this] { run(); });
    }
}

void server::run()
{
    ledger_.begin_life();
    for (bool open = true; open;) {
        try {
            open = serve_round();
        } catch (const std::bad_alloc &) {
            // Those clients try again.
            waiting_.clear();
        }
    }
    ledger_.end_life();
}

bool server::serve_round()
{
    constexpr size_t listeners = 2;
    std::array<pollfd, listeners + most_waiting> wanted{};
    wanted[0] = {listener_.get(), POLLIN, 0};
    wanted[1] = {in_folder_ != nullptr ? in_folder_->listener() : -1, POLLIN,
                 0};
    for (size_t i = 0; i < waiting_.size(); ++i) {
        wanted[listeners + i] = {waiting_[i].socket.get(), POLLIN, 0};
    }
    constexpr int deadline_check_ms = 100;
    poll(wanted.data(), listeners + waiting_.size(),
         waiting_.empty() ? -1 : deadline_check_ms);
    if ((wanted[0].revents & (POLLHUP | POLLNVAL)) != 0) {
        return false;
    }
    const auto now = steady_clock::now();
    for (size_t i = waiting_.size(); i-- > 0;) {
        const client &each = waiting_[i];
        if ((wanted[listeners + i].revents != 0 && serve(each.socket.get())) ||
            now > each.deadline) {
            waiting_.erase(waiting_.begin() + static_cast<ptrdiff_t>(i));
        }
    }
    for (size_t i = 0; i < listeners; ++i) {
        if (wanted[i].revents != 0) {
            admit(wanted[i].fd);
        }
    }
    return true;
}

void server::admit(int listener)
{
    try {
        rocm::spare_descriptors::cover([&] { try_admit(listener); });
    } catch (const error &) {
        // Out of descriptors, most likely, and the listener stays ready.
        waiting_.clear();
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
}

void server::try_admit(int listener)
{
    unique_fd socket(
        accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket.valid()) {
        if (errno != EAGAIN) {
            throw errno_error("cannot accept an importer");
        }
        return;
    }
    if (!peer_is_our_user(socket.get())) {
        refuse(socket.get(), "it shares only with its own user");
    } else if (!serve(socket.get())) {
        // A true importer that is pushed out connects again.
        if (waiting_.size() == most_waiting) {
            waiting_.pop_front();
        }
        waiting_.push_back({std::move(socket), steady_clock::now() + patience});
    }
}

bool server::serve(int socket)
{
    // With no room for control data, the kernel discards any descriptors sent.
    std::array<char, sizeof(request) + 1> bytes{};
    const ssize_t size = recv(socket, bytes.data(), bytes.size(), 0);
    if (size <= 0) {
        // One that hangs up without a word has only knocked.
        return size == 0 || errno != EAGAIN;
    }
    const std::optional<request> question = parse_request(bytes.data(), size);
    if (!question) {
        refuse(socket, "the request is malformed or of another version");
        return true;
    }
    const lock_guard lock(answering_);
    enclosures enclosed;
    const reply message = answer_(*question, enclosed);
    if (message.result != verdict::granted) {
        count(counter::ipc_refusals);
    }
    const bool with_ledger = enclosed.seat.valid();
    if (!send_reply(socket, message, with_ledger ? ledger_.fd() : -1,
                    with_ledger ? ledger_.bell_fd() : -1, enclosed.seat.get(),
                    enclosed.dmabuf.get())) {
        send_reply(socket,
                   refusal(verdict::failed,
                           errno_error("cannot pass a descriptor").what()));
    }
    return true;
}

} // namespace rocm_dmabuf::share
