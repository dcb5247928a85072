// SPDX-License-Identifier: BSD-3-Clause
// libibverbs: RC and UD queue pairs, and shared receive queues.
#include "config.h"

#include "sim/nic/objects.h"
#include "sim/nic/transport.h"
#include "sim/process/faults.h"

#include <sched.h>
#include <sys/eventfd.h>

using namespace rocm_dmabuf::sim;

namespace {

receive_queue *claim_receive_queue(fabric &shared, const ibv_pd &pd,
                                   uint32_t depth)
{
    receive_queue *queue = shared.receive_queues.claim();
    if (queue != nullptr) {
        queue->protection_domain = pd.handle;
        queue->requests.reset(depth);
    }
    return queue;
}

bool within_limits(const ibv_qp_init_attr &wanted)
{
    const ibv_qp_cap &size = wanted.cap;
    return size.max_send_wr <= max_send_requests &&
           size.max_send_sge <= max_send_sge &&
           size.max_inline_data <= max_inline_bytes &&
           (wanted.srq != nullptr ||
            (size.max_recv_wr <= max_receive_requests &&
             size.max_recv_sge <= max_receive_sge));
}

/// Returns its number, or 0 if the fabric has no room.
uint32_t claim_queue_pair(const ibv_pd &pd, const ibv_qp_init_attr &wanted)
{
    const locked_fabric shared;
    queue_pair *pair = shared->queue_pairs.claim();
    if (pair == nullptr) {
        return 0;
    }
    const receive_queue *receives =
        wanted.srq != nullptr
            ? shared->receive_queues.find_own(wanted.srq->handle)
            : claim_receive_queue(*shared, pd, wanted.cap.max_recv_wr);
    if (receives == nullptr) {
        shared->queue_pairs.release(pair->id);
        return 0;
    }
    pair->type = wanted.qp_type;
    pair->state = IBV_QPS_RESET;
    pair->lid = lid_of(nic_of(pd.context));
    pair->peer_lid = 0;
    pair->peer = 0;
    pair->protection_domain = pd.handle;
    pair->send_completions = wanted.send_cq->handle;
    pair->receive_completions = wanted.recv_cq->handle;
    pair->receives = receives->id;
    pair->qkey = 0;
    pair->access = 0;
    pair->shares_receives = wanted.srq != nullptr;
    pair->signals_all = wanted.sq_sig_all != 0;
    pair->sends.reset(wanted.cap.max_send_wr);
    return pair->id;
}

/// What ibv_modify_qp(3) demands for each step towards sending.
int required_attributes(ibv_qp_type type, ibv_qp_state target)
{
    const bool connected = type == IBV_QPT_RC;
    switch (target) {
    case IBV_QPS_INIT:
        return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
               (connected ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
    case IBV_QPS_RTR:
        return connected ? IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                               IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                               IBV_QP_MIN_RNR_TIMER
                         : 0;
    default:
        return IBV_QP_SQ_PSN |
               (connected ? IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                                IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT
                          : 0);
    }
}

bool valid_transition(const queue_pair &pair, ibv_qp_state target, int mask)
{
    if (target == IBV_QPS_ERR || target == pair.state) {
        return true;
    }
    const int required = required_attributes(pair.type, target);
    return target == pair.state + 1 && target <= IBV_QPS_RTS &&
           (mask & required) == required;
}

int modify(simulated_qp &qp, const ibv_qp_attr &attributes, int mask)
{
    const locked_fabric shared;
    queue_pair *pair = shared->queue_pairs.find_own(qp.qp_num);
    if (pair == nullptr) {
        return EINVAL;
    }
    const ibv_qp_state target =
        (mask & IBV_QP_STATE) != 0 ? attributes.qp_state : pair->state;
    if (!valid_transition(*pair, target, mask)) {
        return EINVAL;
    }
    if ((mask & IBV_QP_DEST_QPN) != 0) {
        pair->peer = attributes.dest_qp_num;
    }
    if ((mask & IBV_QP_QKEY) != 0) {
        pair->qkey = attributes.qkey;
    }
    if ((mask & IBV_QP_ACCESS_FLAGS) != 0) {
        pair->access = attributes.qp_access_flags;
    }
    if ((mask & IBV_QP_AV) != 0) {
        qp.path = attributes.ah_attr;
        pair->peer_lid = attributes.ah_attr.dlid;
    }
    qp.state = target;
    pair->state = target;
    if (target == IBV_QPS_ERR) {
        fail_queue_pair(*shared, *pair);
    }
    retry_stalled_sends(*shared);
    return 0;
}

void report_drained(simulated_qp &qp)
{
    simulated_context &context = context_of(qp.context);
    const std::lock_guard lock(context.mutex);
    context.drained.push_back(&qp);
    eventfd_write(context.async_events.get(), 1);
}

void withdraw_events(simulated_qp &qp)
{
    {
        simulated_context &context = context_of(qp.context);
        const std::lock_guard lock(context.mutex);
        context.drained.remove(&qp);
    }
    while (qp.unacknowledged_events > 0) {
        sched_yield();
    }
}

/// Providers drop a destroyed queue pair's completions, and UCX counts on it.
void drop_completions(fabric &shared, const ibv_cq &cq, uint32_t qp_number)
{
    completion_queue *queue = shared.completion_queues.find_own(cq.handle);
    for (uint32_t left = queue != nullptr ? queue->entries.size() : 0; left > 0;
         --left) {
        const ibv_wc entry = queue->entries.front();
        queue->entries.pop();
        if (entry.qp_num != qp_number) {
            queue->entries.push(entry);
        }
    }
}

int refuse_ece(const char *function)
{
    const int error = enter_function(function);
    return fail_with_code(error != 0 ? error : EOPNOTSUPP);
}

} // namespace

extern "C" {

ibv_srq *ibv_create_srq(ibv_pd *pd, ibv_srq_init_attr *wanted)
{
    if (const int error = enter_function(__func__); error != 0) {
        return fail_with_null(error);
    }
    if (wanted->attr.max_wr > max_receive_requests ||
        wanted->attr.max_sge > max_receive_sge) {
        return fail_with_null(EINVAL);
    }
    auto srq = std::make_unique<ibv_srq>();
    const locked_fabric shared;
    const receive_queue *queue =
        claim_receive_queue(*shared, *pd, wanted->attr.max_wr);
    if (queue == nullptr) {
        return fail_with_null(ENOMEM);
    }
    srq->context = pd->context;
    srq->srq_context = wanted->srq_context;
    srq->pd = pd;
    srq->handle = queue->id;
    ++users_of(pd);
    return srq.release();
}

int ibv_destroy_srq(ibv_srq *srq)
{
    if (const int error = enter_function(__func__); error != 0) {
        return fail_with_code(error);
    }
    locked_fabric()->receive_queues.release(srq->handle);
    --users_of(srq->pd);
    delete srq;
    return 0;
}

ibv_qp *ibv_create_qp(ibv_pd *pd, ibv_qp_init_attr *wanted)
{
    if (const int error = enter_function(__func__); error != 0) {
        return fail_with_null(error);
    }
    if (wanted->qp_type != IBV_QPT_RC && wanted->qp_type != IBV_QPT_UD) {
        return fail_with_null(EOPNOTSUPP);
    }
    if (!within_limits(*wanted) || wanted->send_cq == nullptr ||
        wanted->recv_cq == nullptr) {
        return fail_with_null(EINVAL);
    }
    const uint32_t number = claim_queue_pair(*pd, *wanted);
    if (number == 0) {
        return fail_with_null(ENOMEM);
    }
    auto *qp = new simulated_qp{};
    qp->context = pd->context;
    qp->qp_context = wanted->qp_context;
    qp->pd = pd;
    qp->srq = wanted->srq;
    qp->send_cq = wanted->send_cq;
    qp->recv_cq = wanted->recv_cq;
    qp->qp_num = number;
    qp->qp_type = wanted->qp_type;
    qp->initial = *wanted;
    ++users_of(pd);
    return qp;
}

int ibv_modify_qp(ibv_qp *handle, ibv_qp_attr *attributes, int mask)
{
    auto &qp = *static_cast<simulated_qp *>(handle);
    int error = enter_function(__func__);
    if (error == 0) {
        error = modify(qp, *attributes, mask);
    }
    if (error != 0) {
        return fail_with_code(error);
    }
    if (qp.state == IBV_QPS_ERR && qp.srq != nullptr &&
        !std::exchange(qp.drain_reported, true)) {
        report_drained(qp);
    }
    return 0;
}

int ibv_query_qp(ibv_qp *handle, ibv_qp_attr *attributes, int,
                 ibv_qp_init_attr *initial)
{
    if (const int error = enter_function(__func__); error != 0) {
        return fail_with_code(error);
    }
    const auto &qp = *static_cast<simulated_qp *>(handle);
    const locked_fabric shared;
    const queue_pair *pair = shared->queue_pairs.find_own(qp.qp_num);
    if (pair == nullptr) {
        return fail_with_code(EINVAL);
    }
    *initial = qp.initial;
    *attributes = {};
    attributes->qp_state = pair->state;
    attributes->cur_qp_state = pair->state;
    attributes->cap = qp.initial.cap;
    attributes->ah_attr = qp.path;
    attributes->dest_qp_num = pair->peer;
    attributes->qkey = pair->qkey;
    attributes->qp_access_flags = pair->access;
    attributes->port_num = port_number;
    return 0;
}

int ibv_destroy_qp(ibv_qp *handle)
{
    if (const int error = enter_function(__func__); error != 0) {
        return fail_with_code(error);
    }
    const std::unique_ptr<simulated_qp> qp(static_cast<simulated_qp *>(handle));
    withdraw_events(*qp);
    --users_of(qp->pd);
    const locked_fabric shared;
    drop_completions(*shared, *qp->send_cq, qp->qp_num);
    drop_completions(*shared, *qp->recv_cq, qp->qp_num);
    const queue_pair *pair = shared->queue_pairs.find_own(qp->qp_num);
    if (pair != nullptr && !pair->shares_receives) {
        shared->receive_queues.release(pair->receives);
    }
    shared->queue_pairs.release(qp->qp_num);
    return 0;
}

int ibv_query_ece(ibv_qp *, ibv_ece *)
{
    return refuse_ece(__func__);
}

int ibv_set_ece(ibv_qp *, ibv_ece *)
{
    return refuse_ece(__func__);
}

} // extern "C"
