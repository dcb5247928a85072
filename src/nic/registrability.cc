// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/registrability.h"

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

} // namespace

const char *const register_each_mapping =
    "the range spans several GPU buffers (VMM mappings), which no single "
    "dma-buf covers; register each mapping by itself for zero-copy";

// ROCr 6.1 and 6.3 put host pages behind a VMM reservation, which ibv_reg_mr
// would register in the GPU memory's place; later ones put nothing there. On an
// interop mapping of a buffer that KFD did not allocate, amd_acquire() crashes
// the kernel.
// https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/runtime.cpp#L2964
bool suits_peermem(const rocm::allocation &memory)
{
    return memory.kind == rocm::memory_kind::pool ||
           memory.kind == rocm::memory_kind::attached;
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
        rocm::dmabuf exported = rocm::export_dmabuf(nics.memory, memory);
        nics.memory.set_mark(memory, mark_exported, true);
        return exported;
    } catch (const error &failure) {
        nics.shared.note_fallback(failure,
                                  "a buffer falls back to peermem or staging");
        nics.memory.recheck(memory);
        return {};
    }
}

bool is_registrable(router &nics, const rocm::coverage &range)
{
    // An overrun is refused at registration, with a message.
    if (!nics.any_direct() || range.shape == rocm::coverage::overrun) {
        return true;
    }
    if (range.shape == rocm::coverage::several_buffers) {
        nics.shared.note_fallback(counter::fallbacks_several_buffers, staging,
                                  register_each_mapping);
    } else if (nics.any_peermem_alone() && !suits_peermem(range.first)) {
        // This context never registers it, so its cache needs no eviction.
        nics.shared.note_fallback(counter::fallbacks_no_dmabuf, staging,
                                  needs_dmabuf(range.first).c_str());
        return false;
    } else if (has_path(nics, range.first)) {
        // UCP's registration cache may hold a staged range over this buffer,
        // and would hand that out, with no NIC key, for anything inside it.
        // https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_mm.inl#L58
        if (nics.memory.set_mark(range.first, mark_staged, false)) {
            nics.shared.ucx.evict(range.first);
        }
        return true;
    }
    for (const rocm::allocation &member : nics.memory.members(range)) {
        nics.memory.set_mark(member, mark_staged, true);
    }
    return false;
}

} // namespace rocm_dmabuf::nic
