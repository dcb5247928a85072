// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/registrability.h"

#include "nic/key_table.h"
#include "nic/pieces.h"

namespace rocm_dmabuf::nic {
namespace {

/// An export of the buffer has succeeded.
constexpr uint8_t mark_exported = rocm::first_free_mark;
/// The buffer is part of a range that was kept from the NICs.
constexpr uint8_t mark_staged = rocm::first_free_mark << 1;

const char *const staging = "staging through host memory";

// UCP settles on a protocol before it registers, and crashes if the memory
// has meanwhile become unregistrable. So an export is tried in advance, until
// one succeeds, and the answer never goes back from yes to no.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/proto/proto_common.c#L520
bool has_path(router &nics, const rocm::allocation &memory)
{
    const bool suits = suits_peermem(memory);
    return (suits && !nics.any_dmabuf()) ||
           (memory.marks & mark_exported) != 0 ||
           try_export(nics, memory).fd.valid() ||
           (suits && nics.peermem_everywhere());
}

/// Why a range of several pieces is staged; empty if it need not be.
std::string why_not_split(router &nics, const rocm::coverage &range,
                          const std::vector<rocm::allocation> &members,
                          extent wanted)
{
    std::string obstacle = nics.obstacle();
    if (obstacle.empty() && members.size() > 1 && nics.stages_for_other_peers) {
        obstacle = "this libucp's keys cannot be made safe for a peer that "
                   "lacks the plugin; if every rank has it, set "
                   "UCX_ROCM_DMABUF_SPANS=yes";
    }
    if (!obstacle.empty()) {
        return needs_pieces(range, obstacle);
    }
    return pieces_of(members, wanted, nics.largest_region()).size() > max_pieces
               ? too_many_pieces()
               : "";
}

bool takes(router &nics, const rocm::allocation &memory)
{
    if (nics.any_peermem_alone() && !suits_peermem(memory)) {
        nics.shared.note_fallback(counter::fallbacks_no_dmabuf, staging,
                                  needs_dmabuf(memory).c_str());
        return false;
    }
    if (nics.leaves_no_path(memory)) {
        nics.shared.note_fallback(
            counter::fallbacks_no_dmabuf, staging,
            "in a trial, a NIC's dma-buf moved a buffer of this GPU out of "
            "VRAM, and peermem cannot stand in; name in UCX_NET_DEVICES only "
            "NICs on the GPU's own PCI switch");
        return false;
    }
    return has_path(nics, memory);
}

// UCP's registration cache may hold a staged range over this buffer, and would
// hand that out, with no NIC key, for anything inside it.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_mm.inl#L58
void note_verdict(router &nics, const rocm::allocation &memory,
                  bool is_registrable)
{
    if (nics.memory().set_mark(memory, mark_staged, !is_registrable) &&
        is_registrable) {
        nics.shared.ucx.evict(memory);
    }
}

bool takes_in_pieces(router &nics, const rocm::coverage &range, extent wanted)
{
    const std::vector<rocm::allocation> members = nics.memory().members(range);
    const std::string reason = why_not_split(nics, range, members, wanted);
    if (!reason.empty()) {
        nics.shared.note_fallback(counter::fallbacks_several_buffers, staging,
                                  reason.c_str());
    }
    const bool verdict =
        reason.empty() &&
        std::all_of(members.begin(), members.end(),
                    [&](const auto &each) { return takes(nics, each); });
    for (const rocm::allocation &each : members) {
        note_verdict(nics, each, verdict);
    }
    return verdict;
}

} // namespace

std::string needs_pieces(const rocm::coverage &range,
                         const std::string &obstacle)
{
    return (range.shape == rocm::coverage::several_buffers
                ? "the range spans several GPU buffers (VMM mappings), and "
                : "the range is larger than the NIC's largest region, and ") +
           obstacle;
}

std::string too_many_pieces()
{
    return "the range has more than " + std::to_string(max_pieces) +
           " pieces; register it in parts, or use larger VMM handles";
}

std::string needs_dmabuf(const rocm::allocation &memory)
{
    return std::string(memory.kind == rocm::memory_kind::vmm
                           ? "VMM memory"
                           : "an interop mapping") +
           " reaches a NIC only through dma-buf, and a NIC here uses peermem; "
           "run rocm-dmabuf-info";
}

rocm::dmabuf try_export(router &nics, const rocm::allocation &memory)
{
    try {
        rocm::dmabuf exported = rocm::export_dmabuf(nics.memory(), memory);
        nics.memory().set_mark(memory, mark_exported, true);
        return exported;
    } catch (const error &failure) {
        nics.shared.note_fallback(failure,
                                  "a buffer falls back to peermem or staging");
        nics.memory().recheck(memory);
        return {};
    }
}

bool is_registrable(router &nics, const rocm::coverage &range, extent wanted)
{
    if (nics.any_stranded()) {
        return false;
    }
    // An overrun is refused at registration, with a message.
    if (!nics.any_direct() || range.shape == rocm::coverage::overrun) {
        return true;
    }
    if (range.shape == rocm::coverage::several_buffers ||
        wanted.size() > nics.largest_region()) {
        return takes_in_pieces(nics, range, wanted);
    }
    const bool verdict = takes(nics, range.first);
    // A context that can never register it has nothing to evict.
    if (verdict || !nics.any_peermem_alone() || suits_peermem(range.first)) {
        note_verdict(nics, range.first, verdict);
    }
    return verdict;
}

} // namespace rocm_dmabuf::nic
