// SPDX-License-Identifier: BSD-3-Clause
// The state of every NIC, in one file that all their users map. There is no
// daemon: the process that holds the lock acts as the hardware.
#pragma once

#include "sim/nic/containers.h"

#include <infiniband/verbs.h>

namespace rocm_dmabuf::sim {

constexpr uint32_t max_send_sge = 16;
constexpr uint32_t max_receive_sge = 2;
constexpr uint32_t max_inline_bytes = 256;
constexpr uint32_t max_send_requests = 1024;
constexpr uint32_t max_receive_requests = 16384;
constexpr uint32_t max_completions = 32768;
constexpr uint32_t mtu_bytes = 4096;
constexpr uint32_t max_message_bytes = 1U << 30;
constexpr uint8_t port_number = 1;

constexpr uint16_t lid_of(int nic)
{
    return nic + 1;
}

struct memory_region : shared_slot {
    uint32_t protection_domain;
    uint32_t access;
    uint64_t iova;
    uint64_t length;
    /// Where byte 0 is in the owner. For a buffer object, that is in the
    /// devices' view of it: the iova is only a number to subtract.
    uint64_t backing;
    size_t byte_counter;
};

struct completion_queue : shared_slot {
    enum class trigger { none, solicited, any };

    /// The writing end of the owner's pipe, or -1.
    int channel_fd;
    trigger armed;
    shared_ring<ibv_wc, max_completions> entries;
};

struct receive_request {
    uint64_t id;
    int sge_count;
    std::array<ibv_sge, max_receive_sge> sges;
};

struct receive_queue : shared_slot {
    uint32_t protection_domain;
    shared_ring<receive_request, max_receive_requests> requests;
};

struct send_request {
    /// Its pointers mean nothing here.
    ibv_send_wr work;
    uint32_t length;
    bool is_inline;
    /// For a datagram.
    uint16_t destination_lid;
    /// The NIC does not touch it before then.
    clock::time_point due;
    union {
        std::array<ibv_sge, max_send_sge> sges;
        std::array<char, max_inline_bytes> data;
    };
};

struct queue_pair : shared_slot {
    ibv_qp_type type;
    ibv_qp_state state;
    uint16_t lid;
    uint16_t peer_lid;
    uint32_t peer;
    uint32_t protection_domain;
    uint32_t send_completions;
    uint32_t receive_completions;
    uint32_t receives;
    uint32_t qkey;
    uint32_t access;
    bool shares_receives;
    bool signals_all;
    /// Requests stay here only while they are not due or the peer is not ready.
    shared_ring<send_request, max_send_requests> sends;
};

struct fabric {
    static constexpr unsigned key_bits = 32;
    static constexpr unsigned qp_number_bits = 24;

    uint32_t last_protection_domain;
    /// Some request may be waiting for its peer to become ready.
    std::atomic<bool> stalled;
    shared_table<memory_region, 262144, key_bits> regions;
    shared_table<queue_pair, 4096, qp_number_bits> queue_pairs;
    shared_table<receive_queue, 1024, key_bits> receive_queues;
    shared_table<completion_queue, 1024, key_bits> completion_queues;
};

/// Maps the fabric if this process has not yet. Returns 0 or an errno value.
int join_fabric();

/// For the few fields that may be read without the lock.
fabric &unlocked_fabric();

/// The lock passes on if its holder is killed.
class locked_fabric {
public:
    locked_fabric();
    locked_fabric(const locked_fabric &) = delete;
    ~locked_fabric();

    fabric &operator*() const { return unlocked_fabric(); }
    fabric *operator->() const { return &unlocked_fabric(); }
};

} // namespace rocm_dmabuf::sim
