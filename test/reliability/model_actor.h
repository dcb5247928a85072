// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "reliability/model_traffic.h"
#include "support/nic_transport.h"
#include "support/profiler.h"

#include <array>
#include <atomic>
#include <deque>

namespace rocm_dmabuf::test {

inline constexpr int processes = 4;

/// Copies fail in each. A message cannot survive a failed registration, so
/// there is only one-sided traffic while those fail.
enum class weather { stops, failing_registrations, calm };
inline constexpr unsigned weathers = 3;

struct tally {
    std::array<std::atomic<uint64_t>, traffic_kinds> verified{};
    std::atomic<uint64_t> refused{0};
    std::atomic<uint64_t> stale_uses{0};
    std::atomic<uint64_t> cancelled{0};
    std::atomic<uint64_t> hooks_wiped{0};
};

link_options features(bool peer_errors);

struct site {
    bool across_the_nic;
    bool handles_peer_errors;
    bool batches = false;
    /// If not, the send of an iov that is staged only in part fails.
    bool mixes_iovs = true;

    bool has_nic_atomics() const
    {
        return across_the_nic && default_nic_transport().does_atomics();
    }
};

/// A thread, which deals with the same thread of each other rank.
class actor {
public:
    actor(const context &ucp, const profiler &tool, rank channel, site where,
          tally &results);

    /// Each worker lasts from one of these to the other.
    void connect();
    void disconnect();

    void refill(dice plan);
    void run(unsigned phase, unsigned thread, weather now);

    std::deque<model_buffer> buffers;

private:
    ucp_ep_h connect(worker &local, int peer);
    void with_spare_workers(const partner &usual,
                            const std::function<void(const partner &)> &work);
    void change_memory(const partner &side, dice &plan, weather now);
    void use_while_remapping(const partner &side, model_buffer &mine,
                             dice &plan);
    void trade(const partner &side, dice &plan, weather now);

    const context &ucp_;
    const profiler &tool_;
    rank channel_;
    const site where_;
    tally &results_;
    std::optional<worker> worker_;
    std::optional<worker> spare_;
    std::array<ucp_ep_h, processes> eps_{};
};

} // namespace rocm_dmabuf::test
