// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/nic/transport.h"

#include "sim/nic/scatter_list.h"
#include "util/unique_fd.h"

#include <fcntl.h>

#include <cerrno>
#include <optional>

namespace rocm_dmabuf::sim {
namespace {

/// Empty if the request has to be tried again.
using outcome = std::optional<ibv_wc_status>;

ibv_wc completion(const queue_pair &pair, uint64_t id, ibv_wc_status status,
                  ibv_wc_opcode opcode, uint32_t bytes)
{
    ibv_wc entry{};
    entry.qp_num = pair.id;
    entry.wr_id = id;
    entry.status = status;
    entry.opcode = opcode;
    entry.byte_len = bytes;
    return entry;
}

void complete(fabric &shared, uint32_t queue_id, const ibv_wc &entry,
              bool solicited = false)
{
    using trigger = completion_queue::trigger;
    completion_queue *queue = shared.completion_queues.find(queue_id);
    if (queue == nullptr) {
        return;
    }
    if (queue->entries.full()) {
        fatal("a completion queue of process %d has overrun",
              this_machine().process(queue->owner).pid);
    }
    queue->entries.push(entry);
    const bool urgent = solicited || entry.status != IBV_WC_SUCCESS;
    if (queue->armed == trigger::any ||
        (queue->armed == trigger::solicited && urgent)) {
        raise_completion_event(*queue);
    }
}

ibv_wc_opcode completed_as(ibv_wr_opcode opcode)
{
    switch (opcode) {
    case IBV_WR_RDMA_WRITE:
        return IBV_WC_RDMA_WRITE;
    case IBV_WR_RDMA_READ:
        return IBV_WC_RDMA_READ;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        return IBV_WC_FETCH_ADD;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
        return IBV_WC_COMP_SWAP;
    default:
        return IBV_WC_SEND;
    }
}

bool alive(const queue_pair &pair)
{
    return pair.owner == this_process() || this_machine().alive(pair.owner);
}

/// One attempt at one request.
class transfer {
public:
    transfer(fabric &shared, const queue_pair &pair, send_request &request)
        : shared_(shared), pair_(pair), request_(request), work_(request.work),
          kind_(completed_as(work_.opcode)),
          local_(request.is_inline
                     ? scatter_list(request.data.data(), request.length)
                     : scatter_list(pair.owner, pair.protection_domain))
    {
    }

    outcome run()
    {
        const bool datagram = pair_.type == IBV_QPT_UD;
        if (request_.length > (datagram ? mtu_bytes : max_message_bytes)) {
            return IBV_WC_LOC_LEN_ERR;
        }
        const bool outbound =
            kind_ == IBV_WC_SEND || kind_ == IBV_WC_RDMA_WRITE;
        if (!request_.is_inline &&
            !local_.add(shared_, request_.sges.data(), work_.num_sge, 0,
                        request_.length,
                        outbound ? 0 : IBV_ACCESS_LOCAL_WRITE)) {
            return IBV_WC_LOC_PROT_ERR;
        }
        return datagram ? send_datagram() : run_connected();
    }

private:
    const queue_pair *find_peer(uint32_t number, uint16_t lid) const
    {
        const queue_pair *peer = shared_.queue_pairs.find(number);
        const bool answers = peer != nullptr && peer->lid == lid &&
                             peer->type == pair_.type &&
                             peer->state != IBV_QPS_ERR && alive(*peer);
        return answers ? peer : nullptr;
    }

    /// One that cannot be delivered is dropped without a word.
    outcome send_datagram() const
    {
        const queue_pair *peer =
            find_peer(work_.wr.ud.remote_qpn, request_.destination_lid);
        if (peer != nullptr && peer->state >= IBV_QPS_RTR &&
            peer->qkey == work_.wr.ud.remote_qkey) {
            deliver(*peer, sizeof(ibv_grh));
        }
        return IBV_WC_SUCCESS;
    }

    outcome run_connected() const
    {
        const queue_pair *peer = find_peer(pair_.peer, pair_.peer_lid);
        if (peer != nullptr && peer->state < IBV_QPS_RTR) {
            return std::nullopt;
        }
        if (peer == nullptr || peer->peer != pair_.id) {
            return IBV_WC_RETRY_EXC_ERR;
        }
        const outcome status = run_operation(*peer);
        // A peer that dies in the middle stops answering. It refuses nothing.
        if (status.value_or(IBV_WC_SUCCESS) != IBV_WC_SUCCESS &&
            !alive(*peer)) {
            return IBV_WC_RETRY_EXC_ERR;
        }
        return status;
    }

    outcome run_operation(const queue_pair &peer) const
    {
        switch (kind_) {
        case IBV_WC_SEND:
            return deliver(peer, 0);
        case IBV_WC_RDMA_WRITE:
        case IBV_WC_RDMA_READ:
            return access_remote(peer);
        default:
            return update_remote(peer);
        }
    }

    ibv_wc_status scatter(const receive_queue &queue,
                          const receive_request &receive, uint32_t skip) const
    {
        scatter_list target(queue.owner, queue.protection_domain);
        if (!target.add(shared_, receive.sges.data(), receive.sge_count, skip,
                        request_.length, IBV_ACCESS_LOCAL_WRITE)) {
            return IBV_WC_LOC_PROT_ERR;
        }
        if (target.size() < request_.length) {
            return IBV_WC_LOC_LEN_ERR;
        }
        return target.copy_from(local_) ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR;
    }

    outcome deliver(const queue_pair &peer, uint32_t header_bytes) const
    {
        receive_queue *queue = shared_.receive_queues.find(peer.receives);
        if (queue == nullptr || queue->requests.empty()) {
            return std::nullopt;
        }
        const receive_request &receive = queue->requests.front();
        const ibv_wc_status status = scatter(*queue, receive, header_bytes);
        // The receiver carries out a stalled send, and may outlive the sender.
        if (status != IBV_WC_SUCCESS && !alive(pair_)) {
            return IBV_WC_RETRY_EXC_ERR;
        }
        ibv_wc entry = completion(peer, receive.id, status, IBV_WC_RECV,
                                  header_bytes + request_.length);
        entry.src_qp = pair_.id;
        entry.slid = pair_.lid;
        if (work_.opcode == IBV_WR_SEND_WITH_IMM) {
            entry.wc_flags = IBV_WC_WITH_IMM;
            entry.imm_data = work_.imm_data;
        }
        queue->requests.pop();
        complete(shared_, peer.receive_completions, entry,
                 (work_.send_flags & IBV_SEND_SOLICITED) != 0);
        if (status == IBV_WC_SUCCESS) {
            return status;
        }
        return status == IBV_WC_LOC_LEN_ERR ? IBV_WC_REM_INV_REQ_ERR
                                            : IBV_WC_REM_OP_ERR;
    }

    ibv_wc_status access_remote(const queue_pair &peer) const
    {
        const bool writing = kind_ == IBV_WC_RDMA_WRITE;
        const uint32_t access =
            writing ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
        scatter_list remote(peer.owner, peer.protection_domain);
        const bool done =
            (peer.access & access) != 0 &&
            remote.add(shared_, work_.wr.rdma.rkey, work_.wr.rdma.remote_addr,
                       request_.length, access) &&
            (writing ? remote.copy_from(local_) : local_.copy_from(remote));
        return done ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR;
    }

    /// The fabric's lock makes this atomic among NICs, but not for CPUs.
    ibv_wc_status update_remote(const queue_pair &peer) const
    {
        const auto &operation = work_.wr.atomic;
        uint64_t before = 0;
        if (operation.remote_addr % sizeof(before) != 0 ||
            local_.size() != sizeof(before)) {
            return IBV_WC_REM_INV_REQ_ERR;
        }
        const scatter_list old_value(&before, sizeof(before));
        scatter_list remote(peer.owner, peer.protection_domain);
        if ((peer.access & IBV_ACCESS_REMOTE_ATOMIC) == 0 ||
            !remote.add(shared_, operation.rkey, operation.remote_addr,
                        sizeof(before), IBV_ACCESS_REMOTE_ATOMIC) ||
            !old_value.copy_from(remote)) {
            return IBV_WC_REM_ACCESS_ERR;
        }
        uint64_t after = before + operation.compare_add;
        if (kind_ == IBV_WC_COMP_SWAP) {
            after = before == operation.compare_add ? operation.swap : before;
        }
        if (after != before && !remote.copy_from({&after, sizeof(after)})) {
            return IBV_WC_REM_ACCESS_ERR;
        }
        return local_.copy_from(old_value) ? IBV_WC_SUCCESS
                                           : IBV_WC_LOC_PROT_ERR;
    }

    fabric &shared_;
    const queue_pair &pair_;
    const send_request &request_;
    const ibv_send_wr &work_;
    ibv_wc_opcode kind_;
    scatter_list local_;
};

void finish_first_send(fabric &shared, queue_pair &pair, ibv_wc_status status)
{
    const send_request &request = pair.sends.front();
    const bool reported = status != IBV_WC_SUCCESS || pair.signals_all ||
                          (request.work.send_flags & IBV_SEND_SIGNALED) != 0;
    const ibv_wc entry =
        completion(pair, request.work.wr_id, status,
                   completed_as(request.work.opcode), request.length);
    pair.sends.pop();
    if (reported) {
        complete(shared, pair.send_completions, entry);
    }
}

} // namespace

void raise_completion_event(completion_queue &queue)
{
    queue.armed = completion_queue::trigger::none;
    const std::string path =
        "/proc/" + std::to_string(this_machine().process(queue.owner).pid) +
        "/fd/" + std::to_string(queue.channel_fd);
    with_free_descriptors([&] {
        // Opening it for reading too rules out SIGPIPE.
        const unique_fd pipe(
            open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
        return pipe.valid() &&
                       write(pipe.get(), &queue.id, sizeof(queue.id)) > 0
                   ? 0
                   : errno;
    });
}

void run_sends(fabric &shared, queue_pair &pair)
{
    while (pair.state != IBV_QPS_ERR && !pair.sends.empty()) {
        send_request &request = pair.sends.front();
        if (hardware().late_completion && clock::now() < request.due) {
            return;
        }
        const outcome status = transfer(shared, pair, request).run();
        if (!status.has_value()) {
            shared.stalled = true;
            return;
        }
        finish_first_send(shared, pair, *status);
        if (*status != IBV_WC_SUCCESS) {
            pair.state = IBV_QPS_ERR;
        }
    }
    if (pair.state == IBV_QPS_ERR) {
        fail_queue_pair(shared, pair);
    }
}

void retry_stalled_sends(fabric &shared)
{
    if (!shared.stalled.exchange(false)) {
        return;
    }
    for (queue_pair &pair : shared.queue_pairs) {
        if (pair.owner == 0 || pair.sends.empty() || !alive(pair)) {
            continue;
        }
        if (pair.owner == this_process() ||
            shared.queue_pairs.find_own(pair.peer) != nullptr) {
            run_sends(shared, pair);
        } else {
            shared.stalled = true;
        }
    }
}

void fail_queue_pair(fabric &shared, queue_pair &pair)
{
    pair.state = IBV_QPS_ERR;
    while (!pair.sends.empty()) {
        finish_first_send(shared, pair, IBV_WC_WR_FLUSH_ERR);
    }
    receive_queue *queue = pair.shares_receives
                               ? nullptr
                               : shared.receive_queues.find(pair.receives);
    while (queue != nullptr && !queue->requests.empty()) {
        const uint64_t id = queue->requests.front().id;
        queue->requests.pop();
        complete(shared, pair.receive_completions,
                 completion(pair, id, IBV_WC_WR_FLUSH_ERR, IBV_WC_RECV, 0));
    }
}

} // namespace rocm_dmabuf::sim
