// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Messages with descriptors, over a Unix socket.

#include "util/unique_fd.h"

#include <sys/socket.h>

#include <array>
#include <cstring>
#include <vector>

namespace rocm_dmabuf {

class envelope {
public:
    static constexpr size_t most_descriptors = 4;

    envelope(void *bytes, size_t size) : data_{bytes, size}
    {
        header_.msg_iov = &data_;
        header_.msg_iovlen = 1;
        header_.msg_control = control_.data();
        header_.msg_controllen = control_.size();
    }
    envelope(const envelope &) = delete;

    /// As sendmsg, but raises no SIGPIPE. A descriptor of -1 is left out,
    /// and there may be `most_descriptors`.
    ssize_t send(int socket, std::initializer_list<int> descriptors,
                 int flags = 0)
    {
        cmsghdr *part = CMSG_FIRSTHDR(&header_);
        size_t size = 0;
        for (const int fd : descriptors) {
            if (fd >= 0) {
                std::memcpy(CMSG_DATA(part) + size, &fd, sizeof(fd));
                size += sizeof(fd);
            }
        }
        part->cmsg_level = SOL_SOCKET;
        part->cmsg_type = SCM_RIGHTS;
        part->cmsg_len = CMSG_LEN(size);
        header_.msg_controllen = size == 0 ? 0 : CMSG_SPACE(size);
        return sendmsg(socket, &header_, flags | MSG_NOSIGNAL);
    }

    /// As recvmsg. What arrives is added to `descriptors`, close-on-exec.
    ssize_t receive(int socket, std::vector<unique_fd> &descriptors)
    {
        descriptors.reserve(descriptors.size() + most_descriptors);
        const ssize_t size = recvmsg(socket, &header_, MSG_CMSG_CLOEXEC);
        const cmsghdr *part = size >= 0 ? CMSG_FIRSTHDR(&header_) : nullptr;
        if (part != nullptr && part->cmsg_level == SOL_SOCKET &&
            part->cmsg_type == SCM_RIGHTS) {
            for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len;
                 at += sizeof(int)) {
                int fd = -1;
                std::memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
                descriptors.emplace_back(fd);
            }
        }
        return size;
    }

    /// Whether the kernel had no room for all that were sent.
    bool lost_descriptors() const
    {
        return (header_.msg_flags & MSG_CTRUNC) != 0;
    }

private:
    iovec data_;
    alignas(cmsghdr)
        std::array<char, CMSG_SPACE(most_descriptors * sizeof(int))> control_{};
    msghdr header_{};
};

} // namespace rocm_dmabuf
