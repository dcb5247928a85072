// SPDX-License-Identifier: BSD-3-Clause
// The process's side of the verbs objects, shared by the files that implement
// libibverbs.
#pragma once

#include "sim/nic/fabric.h"
#include "util/unique_fd.h"

#include <cerrno>
#include <list>
#include <mutex>

namespace rocm_dmabuf::sim {

struct simulated_device : ibv_device {
    /// libmlx5 and libefa look here to see whether the device is theirs.
    std::array<void *, 16> provider_private;
    int nic;
};

/// Extended, though with no extended operations: libefa dereferences a
/// verbs_context even to say that it is not its own.
struct simulated_context : verbs_context {
    unique_fd async_events;
    std::mutex mutex;
    /// Those whose IBV_EVENT_QP_LAST_WQE_REACHED is still to be fetched.
    std::list<ibv_qp *> drained;
};

struct simulated_pd : ibv_pd {
    /// Regions, queues and address handles.
    std::atomic<int> users;
};

struct simulated_ah : ibv_ah {
    uint16_t lid;
};

struct simulated_qp : ibv_qp {
    ibv_qp_init_attr initial;
    ibv_ah_attr path;
    bool drain_reported;
    std::atomic<int> unacknowledged_events;
};

inline simulated_context &context_of(ibv_context *context)
{
    return *static_cast<simulated_context *>(verbs_get_ctx(context));
}

inline int nic_of(const ibv_context *context)
{
    return static_cast<const simulated_device *>(context->device)->nic;
}

inline std::atomic<int> &users_of(ibv_pd *pd)
{
    return static_cast<simulated_pd *>(pd)->users;
}

// libibverbs reports failure in three ways, and sets errno in all of them.
inline int fail_with_code(int error)
{
    errno = error;
    return error;
}

inline int fail_with_minus_one(int error)
{
    errno = error;
    return -1;
}

inline std::nullptr_t fail_with_null(int error)
{
    errno = error;
    return nullptr;
}

// The operations that verbs.h calls through the context.
int poll_cq(ibv_cq *cq, int limit, ibv_wc *entries);
int request_notification(ibv_cq *cq, int solicited_only);
int post_send(ibv_qp *qp, ibv_send_wr *work, ibv_send_wr **bad);
int post_receive(ibv_qp *qp, ibv_recv_wr *work, ibv_recv_wr **bad);
int post_shared_receive(ibv_srq *srq, ibv_recv_wr *work, ibv_recv_wr **bad);

} // namespace rocm_dmabuf::sim
