// SPDX-License-Identifier: BSD-3-Clause
// Where buffers lie: in VRAM, or moved to host memory for another device.
//
// The place follows from the holds that living processes have on a buffer. When
// the last goes, the buffer is back in VRAM at once, where KFD's restore worker
// would take a moment.
#pragma once

#include "sim/machine/buffer_store.h"

namespace rocm_dmabuf::sim {

/// A device that attaches to a dma-buf.
struct importer {
    /// It cannot follow a buffer that moves.
    bool pins;
    /// It can reach the buffer's VRAM.
    bool peer2peer;
};

/// What the holds do to one GPU agent's memory.
struct held_memory {
    uint64_t evicted = 0;
    /// Pinned VRAM that KFD takes off its allocation limit a second time.
    uint64_t off_the_limit = 0;
    /// The same, for the free memory that it reports.
    uint64_t off_the_report = 0;
};

/// Locks the machine's table of holds. Functions that return an int return 0 or
/// an errno value, and leave `ticket` alone if there is nothing to release.
class placement {
public:
    explicit placement(const machine &owner);
    placement(const placement &) = delete;
    ~placement();

    /// Needs no lock.
    static bool nothing_held(const machine &owner)
    {
        return owner.state().holds.used == 0;
    }

    /// dma_buf_dynamic_attach(), then dma_buf_map_attachment().
    int attach(const buffer_key &key, uint64_t size, importer device,
               process_number process, uint64_t &ticket) const;
    /// amd_get_pages() of the peer memory client.
    int pin_for_peermem(const buffer_key &key, uint64_t size,
                        process_number process, uint64_t &ticket) const;
    void release(uint64_t ticket, process_number process) const;

    bool evicted(uint64_t buffer) const;
    held_memory totals(uint32_t agent) const;

private:
    struct buffer_state;

    buffer_state state_of(uint64_t buffer) const;
    int add(hold_record added, uint64_t &ticket) const;
    template <typename predicate>
    void remove_if(const predicate &doomed) const;

    const machine &machine_;
    hold_table &table_;
};

} // namespace rocm_dmabuf::sim
