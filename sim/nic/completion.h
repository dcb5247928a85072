// SPDX-License-Identifier: BSD-3-Clause
// How a NIC tells a program that work is done. It needs the fabric's lock.
#pragma once

#include "sim/nic/scatter_list.h"

namespace rocm_dmabuf::sim {

/// The id of a request from a mapped send queue.
constexpr uint64_t mapped_request_id(uint16_t index, uint8_t opcode)
{
    return uint64_t{opcode} << 16 | index;
}

class completion {
public:
    completion(const queue_pair &pair, uint64_t id, ibv_wc_opcode opcode,
               uint32_t bytes);

    /// Room for a payload that travels in the entry.
    scatter_list scatter(uint32_t bytes);
    void report(fabric &shared, ibv_wc_status status);

    ibv_wc entry{};
    bool solicited = false;
    uint32_t scattered_bytes = 0;

private:
    void write_to(completion_queue &queue) const;

    const queue_pair &pair_;
    std::array<char, max_scatter_bytes> payload_{};
};

/// How much of `wanted` the entries of a completion queue have room for.
uint32_t scatter_limit(fabric &shared, uint32_t queue_id, uint32_t wanted);

/// Acts on the word with which a program arms a mapped queue.
void arm_mapped_queue(completion_queue &queue, uint32_t request);

/// Disarms the queue and sends its owner an event.
void raise_completion_event(completion_queue &queue);

void raise_event(process_number owner, const event_target &target);

} // namespace rocm_dmabuf::sim
