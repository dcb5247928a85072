// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "share/protocol.h"
#include "util/unique_fd.h"

#include <sys/socket.h>
#include <sys/un.h>

namespace rocm_dmabuf::share {

inline constexpr const char *socket_prefix = "ucx-rocm-dmabuf.";

/// Both of an exporter's sockets have it: the abstract one, and the file.
std::string socket_name(const random_id &exporter);

struct socket_address {
    /// Of an exporter's abstract socket.
    explicit socket_address(const random_id &exporter);
    explicit socket_address(const std::string &path);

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
/// Every user that our namespace does not map appears under one id.
bool may_stand_for_strangers(uid_t user);
/// Whether that is a socket of this user's, and not a link to one.
bool is_our_socket(const std::string &path);

/// A reply with its descriptors.
struct parcel {
    reply message;
    unique_fd ledger;
    unique_fd bell;
    unique_fd seat;
    unique_fd dmabuf;
    bool from_this_process;
};

/// Never blocks. A descriptor of -1 is left out.
bool send_reply(int socket, reply message, int ledger = -1, int bell = -1,
                int seat = -1, int dmabuf = -1);

/// Throws as `call` would if the exporter is not there, or is another user's.
/// It need not be answering yet.
void knock(const random_id &exporter, const std::string &folder);

/// Puts one request to an exporter on a connection of its own, and throws
/// unless it is granted within `reply_timeout`. One that is not in our network
/// namespace is looked for in `folder`, unless that is empty.
parcel call(const random_id &exporter, const request &question,
            const std::string &folder = {});

/// Calls one exporter, but blocks only once for one that has stopped: until
/// that answers again, calls time out at once. For one thread at a time.
class caller {
public:
    caller(const random_id &exporter, std::string folder)
        : exporter_(exporter), folder_(std::move(folder))
    {
    }

    parcel call(const request &question);

private:
    const random_id exporter_;
    const std::string folder_;
    unique_fd unanswered_; ///< a hello, whose reply holds no memory
};

} // namespace rocm_dmabuf::share
