// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// The puts, gets and messages of an RDMA interface, once the process has met a
// range of several pieces.

#include "uct/base/status.h"
#include "uct/ib/spans/gate.h"
#include "uct/ib/spans/remote_table.h"
#include "uct/ib/spans/span_handle.h"

namespace rocm_dmabuf::uct::spans {
namespace {

using kind = split_operation::kind;
using table = uct_iface_ops_t;

/// Each replaces the key by a piece's, if one piece holds the whole range.
bool narrow(uct_rkey_t &rkey, uint64_t address, size_t length)
{
    if (!remote_table::is_named_by(rkey)) {
        return true;
    }
    const nic::key_row *row =
        remote_table::of(rkey).rows().find(address, length);
    rkey = row != nullptr ? row->key : rkey;
    return row != nullptr;
}

bool narrow(uct_iov_t &entry)
{
    const span_handle *span = as_span(entry.memh);
    if (span == nullptr) {
        return true;
    }
    const local_piece *piece =
        span->pieces.find(rocm::address_of(entry.buffer), length_of(entry));
    entry.memh = piece != nullptr ? piece->memh : entry.memh;
    return piece != nullptr;
}

bool any_span(const uct_iov_t *iov, size_t count)
{
    return std::any_of(iov, iov + count, [](const uct_iov_t &entry) {
        return length_of(entry) != 0 && as_span(entry.memh) != nullptr;
    });
}

template <typename Body>
ucs_status_t splitting(Body body)
{
    return guarded("cannot split an operation", body);
}

ucs_status_t in_progress(ucs_status_t started)
{
    return started == UCS_OK ? UCS_INPROGRESS : started;
}

// The buffer is made before the operation is accepted. A part that is posted
// later could not return a failure to the caller.
void prepare_scratch(span_interface &nic)
{
    if (!nic.scratch) {
        abi::md *domain = reinterpret_cast<abi::base_iface *>(nic.iface)->md;
        nic.scratch = std::make_unique<host_buffer>(
            domain, *domain->ops,
            rocm::page_ceil(nic.attr.cap.get.min_zcopy + 1));
    }
}

template <kind Which, auto Real>
[[gnu::noinline]] ucs_status_t
any_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t count, uint64_t address,
          uct_rkey_t rkey, uct_completion_t *completion) noexcept
{
    if (const ucs_status_t status = gate::admits(ep, rkey)) {
        return status;
    }
    if (const ucs_status_t status = catch_up(iov, count)) {
        return status;
    }
    const auto real = span_interface::of(ep).real.*Real;
    uct_iov_t only = count == 1 ? *iov : uct_iov_t{};
    if (count == 1 && narrow(only) && narrow(rkey, address, length_of(only))) {
        return real(ep, &only, 1, address, rkey, completion);
    }
    if (!remote_table::is_named_by(rkey) && !any_span(iov, count)) {
        return real(ep, iov, count, address, rkey, completion);
    }
    if (std::all_of(iov, iov + count, [](const uct_iov_t &entry) {
            return length_of(entry) == 0;
        })) {
        return UCS_OK;
    }
    return splitting([&] {
        if (Which == kind::get_zcopy) {
            prepare_scratch(span_interface::of(ep));
        }
        auto operation = split_operation::create(Which);
        operation->add(iov, count, address, rkey);
        return in_progress(
            gate::of(ep).start(std::move(operation), {completion}));
    });
}

// An operation inside one piece at each end takes no search and no call of
// ours.
template <kind Which, auto Real>
ucs_status_t zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t count,
                   uint64_t address, uct_rkey_t rkey,
                   uct_completion_t *completion)
{
    const auto otherwise = [&] {
        return any_zcopy<Which, Real>(ep, iov, count, address, rkey,
                                      completion);
    };
    const span_interface &nic = span_interface::of(ep);
    if (count != 1 || nic.closed_gates != 0 || iov->count != 1) {
        return otherwise();
    }
    if (remote_table::is_named_by(rkey)) {
        const remote_table &remote = remote_table::of(rkey);
        if (!remote.is_read()) {
            return otherwise();
        }
        const nic::key_row *row = remote.rows().glance(address, iov->length);
        if (row == nullptr) {
            return otherwise();
        }
        rkey = row->key;
    }
    const span_handle *span = as_span(iov->memh);
    if (span == nullptr) {
        return (nic.real.*Real)(ep, iov, 1, address, rkey, completion);
    }
    const local_piece *piece =
        span->pieces.glance(rocm::address_of(iov->buffer), iov->length);
    if (piece == nullptr || !has_key(*piece->memh)) {
        return otherwise();
    }
    uct_iov_t local = *iov;
    local.memh = piece->memh;
    return (nic.real.*Real)(ep, &local, 1, address, rkey, completion);
}

ucs_status_t put_sgl(uct_ep_h ep, void *const *buffers, const size_t *lengths,
                     const uct_mem_h *memhs, const uint64_t *addresses,
                     const uct_rkey_t *rkeys, const size_t *counts,
                     const size_t *strides, size_t count,
                     uct_completion_t *completion) noexcept
{
    bool is_plain = true;
    for (size_t i = 0; i < count; ++i) {
        if (const ucs_status_t status = gate::admits(ep, rkeys[i])) {
            return status;
        }
        is_plain &= lengths[i] == 0 || (as_span(memhs[i]) == nullptr &&
                                        !remote_table::is_named_by(rkeys[i]));
    }
    if (is_plain) {
        return span_interface::of(ep).real_put_sgl(ep, buffers, lengths, memhs,
                                                   addresses, rkeys, counts,
                                                   strides, count, completion);
    }
    // No RDMA transport takes these.
    if (counts != nullptr || strides != nullptr) {
        return UCS_ERR_UNSUPPORTED;
    }
    return splitting([&] {
        auto operation = split_operation::create(kind::put_zcopy);
        for (size_t i = 0; i < count; ++i) {
            const uct_iov_t entry{buffers[i], lengths[i], memhs[i], 0, 1};
            if (const ucs_status_t status = catch_up(&entry, 1)) {
                return status;
            }
            operation->add(&entry, 1, addresses[i], rkeys[i]);
        }
        return in_progress(
            gate::of(ep).start(std::move(operation), {completion}));
    });
}

split_operation::pointer copy_of_put(kind which, const void *bytes,
                                     size_t length, uint64_t address,
                                     uct_rkey_t rkey)
{
    auto operation = split_operation::create(which, length);
    const uct_iov_t own = operation->own_buffer();
    std::copy_n(static_cast<const char *>(bytes), length,
                static_cast<char *>(own.buffer));
    operation->add(&own, 1, address, rkey);
    return operation;
}

ucs_status_t put_short(uct_ep_h ep, const void *buffer, unsigned length,
                       uint64_t address, uct_rkey_t rkey)
{
    if (const ucs_status_t status = gate::admits(ep, rkey)) {
        return status;
    }
    if (narrow(rkey, address, length)) {
        return span_interface::of(ep).real.ep_put_short(ep, buffer, length,
                                                        address, rkey);
    }
    return splitting([&] {
        return gate::of(ep).start(
            copy_of_put(kind::put_short, buffer, length, address, rkey), {});
    });
}

/// Cuts a packed put short at the end of its first piece, and keeps the rest.
struct overflow {
    uct_pack_callback_t pack;
    void *argument;
    size_t room;
    std::vector<char> rest;
    size_t total;

    static size_t pack_first(void *to, void *self)
    {
        overflow &put = *static_cast<overflow *>(self);
        put.total = put.pack(to, put.argument);
        const size_t first = std::min(put.total, put.room);
        std::memcpy(put.rest.data(), static_cast<char *>(to) + first,
                    put.total - first);
        return first;
    }
};

// Whether the put crosses a piece's end shows only after the caller has packed
// it, and the caller's function may be called only once.
ssize_t put_bcopy(uct_ep_h ep, uct_pack_callback_t pack, void *argument,
                  uint64_t address, uct_rkey_t rkey)
{
    if (const ucs_status_t status = gate::admits(ep, rkey)) {
        return status;
    }
    const span_interface &nic = span_interface::of(ep);
    const size_t most = nic.attr.cap.put.max_bcopy;
    if (narrow(rkey, address, most)) {
        return nic.real.ep_put_bcopy(ep, pack, argument, address, rkey);
    }
    const nic::key_row *row = remote_table::of(rkey).rows().find(address);
    overflow put{
        pack, argument, row != nullptr ? row->end - address : most, {}, 0};
    const ucs_status_t status = splitting([&] {
        put.rest.resize(most);
        const ssize_t first = nic.real.ep_put_bcopy(
            ep, overflow::pack_first, &put, address, key_at(rkey, address));
        if (first < 0 || put.total <= put.room) {
            return status_of(first);
        }
        return gate::of(ep).start(copy_of_put(kind::put_bcopy, put.rest.data(),
                                              put.total - put.room,
                                              address + put.room, rkey),
                                  {}, true);
    });
    return status == UCS_OK ? static_cast<ssize_t>(put.total) : ssize_t{status};
}

ucs_status_t get_bcopy(uct_ep_h ep, uct_unpack_callback_t unpack,
                       void *argument, size_t length, uint64_t address,
                       uct_rkey_t rkey, uct_completion_t *completion)
{
    if (const ucs_status_t status = gate::admits(ep, rkey)) {
        return status;
    }
    if (narrow(rkey, address, length) || length == 0) {
        return span_interface::of(ep).real.ep_get_bcopy(
            ep, unpack, argument, length, address, rkey, completion);
    }
    return splitting([&] {
        auto operation = split_operation::create(kind::get_bcopy, length);
        const uct_iov_t own = operation->own_buffer();
        operation->add(&own, 1, address, rkey);
        return in_progress(gate::of(ep).start(std::move(operation),
                                              {completion, unpack, argument}));
    });
}

ucs_status_t am_zcopy(uct_ep_h ep, uint8_t id, const void *header,
                      unsigned header_length, const uct_iov_t *iov,
                      size_t count, unsigned flags,
                      uct_completion_t *completion)
{
    if (!gate::admits(ep)) {
        return UCS_ERR_NO_RESOURCE;
    }
    if (const ucs_status_t status = catch_up(iov, count)) {
        return status;
    }
    const auto real = span_interface::of(ep).real.ep_am_zcopy;
    uct_iov_t only = count == 1 ? *iov : uct_iov_t{};
    if (count == 1 && narrow(only)) {
        return real(ep, id, header, header_length, &only, 1, flags, completion);
    }
    if (!any_span(iov, count)) {
        return real(ep, id, header, header_length, iov, count, flags,
                    completion);
    }
    return guarded("cannot gather a message", [&] {
        return send_gathered(ep, id, header, header_length, iov, count, flags,
                             completion);
    });
}

} // namespace

void take_operations(span_interface &nic)
{
    table &ops = nic.iface->ops;
    replace(ops.ep_am_zcopy, &am_zcopy);
    // UD reads no table and splits nothing, so it never has to wait.
    if ((nic.attr.cap.flags & UCT_IFACE_FLAG_GET_BCOPY) == 0) {
        return;
    }
    keep_order(ops);
    replace(ops.ep_put_short, &put_short);
    replace(ops.ep_put_bcopy, &put_bcopy);
    replace(ops.ep_get_bcopy, &get_bcopy);
    replace(ops.ep_put_zcopy, &zcopy<kind::put_zcopy, &table::ep_put_zcopy>);
    replace(ops.ep_get_zcopy, &zcopy<kind::get_zcopy, &table::ep_get_zcopy>);
    if (const std::optional<size_t> slot = abi::ucx_layout.ep_put_sgl_zcopy) {
        replace(nic[*slot], abi::cast_op<abi::any_op>(&put_sgl));
    }
}

} // namespace rocm_dmabuf::uct::spans
