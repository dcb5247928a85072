// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nic/extent.h"
#include "uct/ib/spans/span_interface.h"

#include <functional>

namespace rocm_dmabuf::uct::spans {

/// A pack callback whose argument is a uct_iov_t of host memory.
size_t pack_entry(void *to, void *entry);

inline ucs_status_t status_of(ssize_t packed)
{
    return packed < 0 ? static_cast<ucs_status_t>(packed) : UCS_OK;
}

/// The key of the piece that holds the address. The table, if the key names
/// one, has been read. Outside it, this complains and returns an invalid key:
/// the NIC then fails the operation, where an error status would abort
/// UCX 1.16.
uct_rkey_t key_at(uct_rkey_t rkey, uint64_t address);

/// A put or get, cut at the boundaries of both ends' pieces. It completes once
/// every part has, and its poster has let go.
class split_operation : uct_completion_t {
public:
    enum class kind { put_zcopy, get_zcopy, put_short, put_bcopy, get_bcopy };

    struct let_go {
        void operator()(split_operation *operation) const;
    };
    using pointer = std::unique_ptr<split_operation, let_go>;

    /// `buffer_size` bytes of its own stand in for a caller's short-lived ones.
    static pointer create(kind which, size_t buffer_size = 0);

    uct_iov_t own_buffer()
    {
        return {buffer_.data(), buffer_.size(), nullptr, 0, 1};
    }

    /// Adds a remote range. Its table, if it has one, has been read.
    void add(const uct_iov_t *iov, size_t entries, uint64_t address,
             uct_rkey_t rkey);

    /// Posts the parts that are left, each behind a fence if `is_fenced`.
    /// Returns UCS_OK when none is left.
    ucs_status_t post(uct_ep_h ep, bool is_fenced);
    bool has_started() const { return posted_ != 0; }
    /// Gives up the parts that are left.
    void fail(ucs_status_t cause);

    /// Whom to tell at the end. Nobody hears of an operation that was refused.
    struct listener {
        uct_completion_t *completion = nullptr;
        uct_unpack_callback_t unpack = nullptr;
        void *argument = nullptr;
    };
    listener caller;
    /// Tells its poster that a part has failed, and that none is in flight.
    std::function<void()> on_failure;

private:
    struct part {
        uct_iov_t local;
        uint64_t address;
        uct_rkey_t rkey;
        nic::extent under_key;
        split_operation *whole;
    };

    split_operation(kind which, size_t buffer_size);
    static void on_idle(uct_completion_t *self);
    void finish();
    ucs_status_t post_part(uct_ep_h ep, part &next);
    ucs_status_t get_short(uct_ep_h ep, part &next);
    static void deliver(void *argument, const void *bytes, size_t length);

    const kind kind_;
    span_interface *nic_ = nullptr; ///< once a part has been posted
    std::vector<char> buffer_;
    std::vector<part> parts_;
    size_t posted_ = 0;
    bool is_held_ = true;
};

} // namespace rocm_dmabuf::uct::spans
