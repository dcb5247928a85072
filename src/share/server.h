// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "share/ledger.h"
#include "share/socket.h"
#include "share/socket_folder.h"
#include "util/mutex.h"

#include <deque>
#include <functional>
#include <thread>

namespace rocm_dmabuf::share {

/// Answers importers from a thread of its own, one request to a connection, so
/// that the application need not call progress and no descriptor is held.
class server {
public:
    /// What goes with a reply. A seat takes the ledger and its bell along.
    struct enclosures {
        unique_fd seat;
        unique_fd dmabuf;
    };
    using handler = std::function<reply(const request &, enclosures &)>;

    /// How many clients may be silent at once, and for how long.
    static constexpr size_t most_waiting = 16;
    static constexpr std::chrono::seconds patience{1};

    /// It listens on its abstract socket, and on `in_folder` if there is one.
    server(const random_id &name, std::unique_ptr<folder_socket> in_folder,
           ledger &book, handler answer);
    server(const server &) = delete;
    server &operator=(const server &) = delete;
    ~server();

    /// Until this is called it has no thread, and clients wait.
    void start();

    /// Returns once the descriptors of earlier answers are closed.
    void await_answers() { const lock_guard wait(answering_); }

private:
    struct client {
        unique_fd socket;
        std::chrono::steady_clock::time_point deadline;
    };

    void run();
    bool serve_round();
    void admit(int listener);
    void try_admit(int listener);
    /// Returns false if the client has not spoken yet.
    bool serve(int socket);

    ledger &ledger_;
    const handler answer_;
    const parent_only_fd listener_;
    const std::unique_ptr<folder_socket> in_folder_;
    std::deque<client> waiting_;
    ranked_mutex answering_{lock_rank::answering};
    std::thread thread_;
};

} // namespace rocm_dmabuf::share
