// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/nic/receives.h"

#include "sim/nic/mapped_sends.h"
#include "sim/nic/scatter_list.h"

#include <endian.h>

namespace rocm_dmabuf::sim {
namespace {

using layout = mapped_receives::layout;

struct receive_entry {
    mlx5_wqe_srq_next_seg header;
    std::array<mlx5_wqe_data_seg, max_receive_sge> pointers;
};

/// The sender reads the owner's memory, so the owner need not be running.
std::optional<receive_request> read_first(const receive_queue &queue)
{
    const mapped_receives &mapped = queue.mapped;
    __be32 posted = 0;
    if (!read_memory(queue.owner, mapped.ring.doorbell_record, &posted,
                     sizeof(posted)) ||
        static_cast<uint16_t>(be32toh(posted)) == mapped.consumed) {
        return std::nullopt;
    }
    receive_entry entry{};
    const size_t header_bytes =
        mapped.order == layout::plain ? 0 : sizeof(entry.header);
    const size_t pointer_bytes =
        std::min(mapped.ring.stride - header_bytes, sizeof(entry.pointers));
    if (!read_memory(queue.owner, mapped.ring.entry(mapped.next),
                     reinterpret_cast<char *>(&entry.pointers) - header_bytes,
                     header_bytes + pointer_bytes)) {
        return std::nullopt;
    }
    receive_request request{
        mapped.next, 0, be16toh(entry.header.next_wqe_index), {}};
    for (size_t i = 0; i < pointer_bytes / sizeof(mlx5_wqe_data_seg) &&
                       be32toh(entry.pointers[i].lkey) != MLX5_INVALID_LKEY;
         ++i) {
        request.sges[request.sge_count++] = decode(entry.pointers[i]);
    }
    return request;
}

} // namespace

std::optional<receive_request> first_receive(receive_queue &queue)
{
    if (queue.mapped.ring.exists()) {
        return read_first(queue);
    }
    if (queue.requests.empty()) {
        return std::nullopt;
    }
    return queue.requests.front();
}

void pop_receive(receive_queue &queue, const receive_request &first)
{
    mapped_receives &mapped = queue.mapped;
    if (!mapped.ring.exists()) {
        queue.requests.pop();
        return;
    }
    ++mapped.consumed;
    mapped.next =
        mapped.order == layout::linked ? first.successor : mapped.consumed;
}

} // namespace rocm_dmabuf::sim
