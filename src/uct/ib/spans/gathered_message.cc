// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// An active message cannot be split, since it arrives as one.

#include "uct/ib/spans/local_copy.h"
#include "uct/ib/spans/span_handle.h"
#include "uct/ib/spans/split_operation.h"
#include "util/error.h"

namespace rocm_dmabuf::uct::spans {

ucs_status_t send_gathered(uct_ep_h ep, uint8_t id, const void *header,
                           unsigned header_length, const uct_iov_t *iov,
                           size_t count, unsigned flags,
                           uct_completion_t *completion)
{
    span_interface &nic = span_interface::of(ep);
    std::vector<uct_iov_t> runs;
    for (size_t i = 0; i < count; ++i) {
        for (size_t done = 0; done < length_of(iov[i]);
             done += runs.back().length) {
            runs.push_back(local_run(iov[i], done));
        }
    }
    if (runs.size() <= nic.attr.cap.am.max_iov) {
        return nic.real.ep_am_zcopy(ep, id, header, header_length, runs.data(),
                                    runs.size(), flags, completion);
    }
    const auto *start = static_cast<const char *>(header);
    std::vector<char> bytes(start, start + header_length);
    for (const uct_iov_t &run : runs) {
        bytes.resize(bytes.size() + run.length);
        read_run(nic, run, &bytes[bytes.size() - run.length]);
    }
    if (bytes.size() > nic.attr.cap.am.max_bcopy) {
        throw error(error_kind::invalid_argument,
                    "it has more bytes than the transport takes");
    }
    uct_iov_t whole{bytes.data(), bytes.size(), nullptr, 0, 1};
    return status_of(nic.real.ep_am_bcopy(ep, id, pack_entry, &whole, flags));
}

} // namespace rocm_dmabuf::uct::spans
