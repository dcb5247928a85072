// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "uct/ib/spans/remote_table.h"
#include "uct/ib/spans/split_operation.h"

#include <deque>

namespace rocm_dmabuf::uct::spans {

/// Keeps one endpoint's operations in order. The gate is closed while a table
/// of keys is being read, or while a split operation has parts left to post.
/// Any other operation is then refused with UCS_ERR_NO_RESOURCE.
///
/// UCX's own pending queue cannot hold the refused requests, since it assumes
/// that only a lack of the NIC's resources holds one back. So they wait in the
/// gate, and the gate joins UCX's queue as one request whenever it is not
/// waiting for a read.
class gate : uct_pending_req_t, public std::enable_shared_from_this<gate> {
public:
    explicit gate(uct_ep_h ep);

    static gate &of(uct_ep_h ep);
    /// Null if the endpoint has never needed one.
    static gate *find(uct_ep_h ep);

    /// Whether the endpoint may send.
    static bool admits(uct_ep_h ep)
    {
        return span_interface::of(ep).closed_gates == 0 || opens(ep);
    }
    /// The same for an operation with this key. Starts reading its table.
    static ucs_status_t admits(uct_ep_h ep, uct_rkey_t rkey)
    {
        if (!admits(ep)) {
            return UCS_ERR_NO_RESOURCE;
        }
        return !remote_table::is_named_by(rkey) ||
                       remote_table::of(rkey).is_read()
                   ? UCS_OK
                   : start_reading(ep, rkey);
    }

    /// Posts the operation, and sees to the parts that must wait. Returns an
    /// error if it has posted none, unless the caller has (`is_begun`).
    ucs_status_t start(split_operation::pointer operation,
                       const split_operation::listener &caller,
                       bool is_begun = false);

    ucs_status_t add(uct_pending_req_t *request, unsigned flags);
    void purge(uct_pending_purge_callback_t callback, void *argument);
    /// For an endpoint that has failed, or is about to be destroyed.
    void cancel();

private:
    struct table_read;

    static bool opens(uct_ep_h ep);
    static ucs_status_t start_reading(uct_ep_h ep, uct_rkey_t rkey) noexcept;
    static ucs_status_t dispatch(uct_pending_req_t *self);
    ucs_status_t read(uct_rkey_t rkey);
    void after_read();
    void stop_reading();
    bool post_backlog();
    void drop_backlog();
    ucs_status_t step();
    bool enqueue();
    bool has_work() const { return backlog_ != nullptr || !waiting_.empty(); }

    span_interface &nic_;
    uct_ep_h ep_;
    std::deque<uct_pending_req_t *> waiting_;
    bool is_queued_ = false;
    /// The read that the gate waits for. One that has failed keeps it closed.
    std::shared_ptr<table_read> read_;
    split_operation::pointer backlog_;
    bool backlog_is_fenced_ = false;
    /// The interface's count when the last split operation began.
    uint64_t fences_seen_ = 0;
};

} // namespace rocm_dmabuf::uct::spans
