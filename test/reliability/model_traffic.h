// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "reliability/model_buffer.h"

namespace rocm_dmabuf::test {

enum class traffic { put, get, atomic, tag, iov, active_message };
inline constexpr size_t one_sided_kinds = 3;
inline constexpr size_t traffic_kinds = 6;

/// One of two threads, in different ranks, that make the same calls here.
struct partner {
    rank &channel;
    int peer;
    worker &local;
    ucp_ep_h ep;
    bool leads; ///< it sends, or starts a one-sided operation

    template <typename T>
    T swap(const T &mine) const
    {
        channel.send_value(peer, mine);
        return channel.receive_value<T>(peer);
    }

    /// Returns whether both say yes.
    bool both(bool mine) const { return swap(mine) && mine; }
};

/// Moves a random range. Returns false if UCX reported an error, and fails the
/// test if it did not and a byte is wrong. `between` runs once the key has been
/// unpacked.
bool exchange(const partner &side, traffic what, const model_buffer &mine,
              dice &plan, const std::function<void()> &between = nullptr);

/// The receiver closes the endpoint by force under a message, and uses the
/// buffer again. Fails the test if the message then lands there. Returns
/// whether this is the receiver, and its request was cut short.
bool cancel_a_receive(const partner &side, dice &plan);

} // namespace rocm_dmabuf::test
