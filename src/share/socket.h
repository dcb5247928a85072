// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "share/protocol.h"
#include "util/unique_fd.h"

#include <sys/socket.h>
#include <sys/un.h>

namespace rocm_dmabuf::share {

/// An exporter's abstract socket, which leaves no file behind.
struct socket_address {
    explicit socket_address(const random_id &exporter);

    const sockaddr *get() const
    {
        return reinterpret_cast<const sockaddr *>(&name);
    }

    sockaddr_un name{};
    socklen_t length;
};

/// Non-blocking and close-on-exec; throws on failure.
unique_fd open_socket();

/// Abstract sockets have no permissions, so both ends ask this.
bool peer_is_our_user(int socket);

/// A reply with its descriptors.
struct parcel {
    reply message;
    unique_fd ledger;
    unique_fd dmabuf;
};

/// Never blocks. A descriptor of -1 is left out.
bool send_reply(int socket, reply message, int ledger, int dmabuf);

/// Puts one request to an exporter on a connection of its own, and throws
/// unless it is granted within `reply_timeout`.
parcel call(const random_id &exporter, const request &question);

/// Calls one exporter, but blocks only once for one that has stopped: until
/// that answers again, calls time out at once. For one thread at a time.
class caller {
public:
    explicit caller(const random_id &exporter) : exporter_(exporter) {}

    parcel call(const request &question);

private:
    const random_id exporter_;
    unique_fd unanswered_; ///< a hello, whose reply holds no memory
};

} // namespace rocm_dmabuf::share
