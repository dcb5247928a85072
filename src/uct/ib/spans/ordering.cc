// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The operations that are never split, but must pass an endpoint's gate.

#include "uct/base/status.h"
#include "uct/ib/spans/gate.h"

#include <tuple>

namespace rocm_dmabuf::uct::spans {
namespace {

using table = uct_iface_ops_t;

/// An operation that only waits its turn. With `Key`, that argument is a remote
/// key and the one before it the address of an atomic, which is aligned and so
/// lies in one piece.
template <auto Real, size_t Key = 0>
struct in_turn;

template <typename Result, typename... Arguments,
          Result (*table::*Real)(uct_ep_h, Arguments...), size_t Key>
struct in_turn<Real, Key> {
    static Result call(uct_ep_h ep, Arguments... arguments)
    {
        if constexpr (Key != 0) {
            auto all = std::tie(arguments...);
            uct_rkey_t &rkey = std::get<Key>(all);
            if (const ucs_status_t status = gate::admits(ep, rkey)) {
                return status;
            }
            rkey = key_at(rkey, std::get<Key - 1>(all));
        } else if (!gate::admits(ep)) {
            return (Result)intptr_t{UCS_ERR_NO_RESOURCE};
        }
        return (span_interface::of(ep).real.*Real)(ep, arguments...);
    }
};

ucs_status_t pending_add(uct_ep_h ep, uct_pending_req_t *request,
                         unsigned flags)
{
    return guarded("cannot queue a request",
                   [&] { return gate::of(ep).add(request, flags); });
}

void pending_purge(uct_ep_h ep, uct_pending_purge_callback_t callback,
                   void *argument)
{
    if (gate *found = gate::find(ep)) {
        found->purge(callback, argument);
    } else {
        span_interface::of(ep).real.ep_pending_purge(ep, callback, argument);
    }
}

void ep_destroy(uct_ep_h ep)
{
    span_interface &nic = span_interface::of(ep);
    if (gate *found = gate::find(ep)) {
        found->cancel();
        found->purge(nullptr, nullptr);
        nic.gates.erase(ep);
    }
    nic.real.ep_destroy(ep);
}

ucs_status_t ep_flush(uct_ep_h ep, unsigned flags, uct_completion_t *completion)
{
    if ((flags & UCT_FLUSH_FLAG_CANCEL) == 0) {
        if (!gate::admits(ep)) {
            return UCS_ERR_NO_RESOURCE;
        }
    } else if (gate *found = gate::find(ep)) {
        found->cancel();
    }
    return span_interface::of(ep).real.ep_flush(ep, flags, completion);
}

ucs_status_t ep_fence(uct_ep_h ep, unsigned flags)
{
    span_interface &nic = span_interface::of(ep);
    ++nic.fences;
    return nic.real.ep_fence(ep, flags);
}

ucs_status_t iface_fence(uct_iface_h iface, unsigned flags)
{
    span_interface &nic = span_interface::of(iface);
    ++nic.fences;
    return nic.real.iface_fence(iface, flags);
}

// With relaxed ordering a flush is a fence too, and UCX then asserts that the
// fence is its own.
// https://github.com/openucx/ucx/blob/v1.22.0/src/uct/ib/rc/base/rc_iface.h#L590
ucs_status_t iface_flush(uct_iface_h iface, unsigned flags,
                         uct_completion_t *completion)
{
    span_interface &nic = span_interface::of(iface);
    ++nic.fences;
    replace(iface->ops.iface_fence, nic.real.iface_fence);
    const ucs_status_t status = nic.real.iface_flush(iface, flags, completion);
    replace(iface->ops.iface_fence, &iface_fence);
    return status == UCS_OK && nic.closed_gates != 0 ? UCS_INPROGRESS : status;
}

template <auto Real, size_t Key = 0>
void make_wait(table &ops)
{
    replace(ops.*Real, &in_turn<Real, Key>::call);
}

} // namespace

void keep_order(uct_iface_ops_t &ops)
{
    // In this order, so that no gate is queued before it can be purged.
    replace(ops.ep_destroy, &ep_destroy);
    replace(ops.ep_pending_purge, &pending_purge);
    replace(ops.ep_pending_add, &pending_add);
    replace(ops.ep_flush, &ep_flush);
    replace(ops.ep_fence, &ep_fence);
    replace(ops.iface_flush, &iface_flush);
    replace(ops.iface_fence, &iface_fence);
    make_wait<&table::ep_am_short>(ops);
    make_wait<&table::ep_am_short_iov>(ops);
    make_wait<&table::ep_am_bcopy>(ops);
    make_wait<&table::ep_atomic_cswap64, 3>(ops);
    make_wait<&table::ep_atomic_cswap32, 3>(ops);
    make_wait<&table::ep_atomic32_post, 3>(ops);
    make_wait<&table::ep_atomic64_post, 3>(ops);
    make_wait<&table::ep_atomic32_fetch, 4>(ops);
    make_wait<&table::ep_atomic64_fetch, 4>(ops);
    make_wait<&table::ep_tag_eager_short>(ops);
    make_wait<&table::ep_tag_eager_bcopy>(ops);
    make_wait<&table::ep_tag_eager_zcopy>(ops);
    make_wait<&table::ep_tag_rndv_zcopy>(ops);
    make_wait<&table::ep_tag_rndv_request>(ops);
}

} // namespace rocm_dmabuf::uct::spans
