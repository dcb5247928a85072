// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

// An active message cannot be split, since it arrives as one.

#include "nic/key_table.h"
#include "uct/plugin.h"
#include "uct/spans/span_handle.h"
#include "uct/spans/span_interface.h"
#include "uct/spans/split_operation.h"
#include "util/format.h"

namespace rocm_dmabuf::uct::spans {
namespace {

void append(span_interface &nic, const uct_iov_t &run, std::vector<char> &bytes)
{
    rocm::tracker &memory = plugin::get().memory;
    rocm::place from;
    from.address = rocm::address_of(run.buffer);
    from.length = run.length;
    bytes.resize(bytes.size() + run.length);
    char *room = &bytes[bytes.size() - run.length];
    const auto &head = *static_cast<const abi::nic_memh *>(run.memh);
    if ((head.flags & span_handle::flag_ours) == 0) {
        std::memcpy(room, run.buffer, run.length);
        return;
    }
    const auto buffer = memory.find(from.address);
    if (!buffer || head.lkey == nic::invalid_key) {
        throw error(error_kind::invalid_address,
                    describe_range(from.address, run.length) +
                        " are not registered GPU memory any more");
    }
    from.memory = *buffer;
    rocm::place to;
    to.address = rocm::address_of(room);
    if (!nic.copier) {
        nic.copier =
            std::make_unique<rocm::copier>(memory, rocm::copier::limits{});
    }
    nic.copier->copy(to, from, run.length);
}

} // namespace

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
        append(nic, run, bytes);
    }
    if (bytes.size() > nic.attr.cap.am.max_bcopy) {
        throw error(error_kind::invalid_argument,
                    "it has more bytes than the transport takes");
    }
    uct_iov_t whole{bytes.data(), bytes.size(), nullptr, 0, 1};
    return status_of(nic.real.ep_am_bcopy(ep, id, pack_entry, &whole, flags));
}

} // namespace rocm_dmabuf::uct::spans
