// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "share/socket.h"

#include "util/descriptor_passing.h"
#include "util/error.h"

#include <poll.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <thread>
#include <vector>

namespace rocm_dmabuf::share {
namespace {

using steady_clock = std::chrono::steady_clock;

bool wait_readable(int socket, steady_clock::time_point deadline)
{
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(
        deadline - steady_clock::now());
    pollfd wanted{socket, POLLIN, 0};
    return left.count() > 0 &&
           (poll(&wanted, 1, static_cast<int>(left.count())) > 0 ||
            steady_clock::now() < deadline);
}

// A failure gives ids that nobody has.
ucred peer_of(int socket)
{
    ucred peer{-1, static_cast<uid_t>(-1), static_cast<gid_t>(-1)};
    socklen_t size = sizeof(peer);
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer;
}

// Returns nothing if the exporter hung up or stayed silent.
std::optional<parcel> receive_reply(int socket,
                                    steady_clock::time_point deadline)
{
    std::array<char, sizeof(reply) + 1> bytes{};
    envelope received(bytes.data(), bytes.size());
    std::vector<unique_fd> descriptors;
    ssize_t size = -1;
    do {
        if (!wait_readable(socket, deadline)) {
            return std::nullopt;
        }
        size = received.receive(socket, descriptors);
        // A reset comes first if our request went unread; a refusal may follow.
    } while (size < 0 &&
             (errno == EAGAIN || errno == EINTR || errno == ECONNRESET));
    if (size <= 0) {
        return std::nullopt;
    }
    if (received.lost_descriptors()) {
        throw errno_error("cannot receive a peer's dma-buf", EMFILE);
    }
    const std::optional<reply> message = parse_reply(bytes.data(), size);
    if (!message || descriptors.size() !=
                        3 * size_t{message->has_ledger} + message->has_dmabuf) {
        throw error(error_kind::io, "the peer's reply is malformed");
    }
    parcel result{*message, {}, {}, {}, {}, peer_of(socket).pid == getpid()};
    if (message->has_ledger != 0) {
        result.ledger = std::move(descriptors.front());
        result.bell = std::move(descriptors[1]);
        result.seat = std::move(descriptors[2]);
    }
    if (message->has_dmabuf != 0) {
        result.dmabuf = std::move(descriptors.back());
    }
    return result;
}

bool try_connect(const unique_fd &socket, const socket_address &address)
{
    return connect(socket.get(), address.get(), address.length) == 0;
}

// Returns why it failed, or 0.
int connect_to(const unique_fd &socket, const random_id &exporter,
               const std::string &folder)
{
    if (try_connect(socket, socket_address(exporter))) {
        return 0;
    }
    if (errno != ECONNREFUSED || folder.empty()) {
        return errno;
    }
    const std::string path = folder + "/" + socket_name(exporter);
    if (!is_our_socket(path)) {
        return ENOENT;
    }
    return try_connect(socket, socket_address(path)) ? 0 : errno;
}

// Returns no socket if the exporter is too busy for now.
unique_fd reach(const random_id &exporter, const std::string &folder)
{
    unique_fd socket = open_socket();
    const int cause = connect_to(socket, exporter, folder);
    if (cause == EAGAIN) {
        return {};
    }
    if (cause == ECONNREFUSED || cause == ENOENT) {
        throw error(error_kind::peer_gone,
                    "the peer has exited, or is in another network namespace");
    }
    if (cause != 0) {
        throw errno_error("cannot connect to the peer", cause);
    }
    if (!peer_is_our_user(socket.get())) {
        throw error(error_kind::unsupported, "the peer runs as another user");
    }
    return socket;
}

unique_fd send_request(const random_id &exporter, const std::string &folder,
                       const request &question)
{
    unique_fd socket = reach(exporter, folder);
    if (socket.valid()) {
        // If this fails, the reply or its absence says why.
        send(socket.get(), &question, sizeof(question), MSG_NOSIGNAL);
    }
    return socket;
}

std::optional<parcel> try_call(const random_id &exporter,
                               const std::string &folder,
                               const request &question,
                               steady_clock::time_point deadline)
{
    const unique_fd socket = send_request(exporter, folder, question);
    return socket.valid() ? receive_reply(socket.get(), deadline)
                          : std::nullopt;
}

error silence()
{
    return {error_kind::timed_out, "the peer did not answer within " +
                                       std::to_string(reply_timeout.count()) +
                                       " s"};
}

} // namespace

std::string socket_name(const random_id &exporter)
{
    std::string text = socket_prefix;
    for (const uint8_t byte : exporter) {
        text += "0123456789abcdef"[byte >> 4];
        text += "0123456789abcdef"[byte & 15];
    }
    return text;
}

socket_address::socket_address(const random_id &exporter)
    : socket_address('\0' + socket_name(exporter))
{
}

socket_address::socket_address(const std::string &path)
{
    name.sun_family = AF_UNIX;
    length = offsetof(sockaddr_un, sun_path) +
             path.copy(name.sun_path, sizeof(name.sun_path));
}

unique_fd open_socket()
{
    unique_fd opened(
        socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!opened.valid()) {
        throw errno_error("cannot create a socket");
    }
    return opened;
}

bool may_stand_for_strangers(uid_t user)
{
    static const std::optional<uid_t> ambiguous = []() -> std::optional<uid_t> {
        uint64_t inside = 0;
        uint64_t outside = 0;
        uint64_t mapped = 0;
        std::ifstream("/proc/self/uid_map") >> inside >> outside >> mapped;
        if (mapped == UINT32_MAX) {
            return std::nullopt;
        }
        uid_t overflow = 65534;
        std::ifstream("/proc/sys/kernel/overflowuid") >> overflow;
        return overflow;
    }();
    return user == ambiguous;
}

bool is_our_socket(const std::string &path)
{
    struct stat status {};
    return lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) &&
           status.st_uid == geteuid();
}

bool peer_is_our_user(int socket)
{
    const uid_t user = peer_of(socket).uid;
    return user == geteuid() && !may_stand_for_strangers(user);
}

bool send_reply(int socket, reply message, int ledger, int bell, int seat,
                int dmabuf)
{
    message.has_ledger = ledger >= 0 ? 1 : 0;
    message.has_dmabuf = dmabuf >= 0 ? 1 : 0;
    return envelope(&message, message.wire_size())
               .send(socket, {ledger, bell, seat, dmabuf}, MSG_DONTWAIT) >= 0;
}

void knock(const random_id &exporter, const std::string &folder)
{
    reach(exporter, folder);
}

parcel call(const random_id &exporter, const request &question,
            const std::string &folder)
{
    const auto deadline = steady_clock::now() + reply_timeout;
    std::optional<parcel> answer;
    while (!(answer = try_call(exporter, folder, question, deadline))) {
        if (steady_clock::now() >= deadline) {
            throw silence();
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    const reply &message = answer->message;
    if (message.result != verdict::granted) {
        throw error(message.result == verdict::stale ? error_kind::stale_key
                                                     : error_kind::io,
                    std::string("the peer says: ") + message.reason.data());
    }
    return std::move(*answer);
}

parcel caller::call(const request &question)
{
    pollfd answered{unanswered_.get(), POLLIN, 0};
    if (unanswered_.valid() && poll(&answered, 1, 0) <= 0) {
        // A child that was made without fork's handlers keeps the socket open.
        const pid_t owner = peer_of(unanswered_.get()).pid;
        if (owner > 0 && kill(owner, 0) != 0 && errno == ESRCH) {
            unanswered_.reset();
            throw error(error_kind::peer_gone, "the peer has exited");
        }
        throw silence();
    }
    unanswered_.reset();
    try {
        return share::call(exporter_, question, folder_);
    } catch (const error &failure) {
        if (failure.kind() == error_kind::timed_out) {
            unanswered_ = send_request(exporter_, folder_, request{});
        }
        throw;
    }
}

} // namespace rocm_dmabuf::share
