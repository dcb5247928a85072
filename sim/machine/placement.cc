// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/machine/placement.h"

#include <cerrno>
#include <map>

namespace rocm_dmabuf::sim {
namespace {

/// amdgpu_dma_buf_pin(). At first it knew only host memory. Then it allowed
/// VRAM with move notification, and lately it has stopped asking for that.
bool pins_in_vram(const kernel_description &kernel, bool dkms)
{
    return kernel.amdgpu >= (dkms ? version{6, 14} : version{6, 15}) &&
           (kernel.move_notify || kernel.amdgpu >= version{7, 2});
}

/// amdgpu_amdkfd_reserve_mem_limit() subtracts vram_pin_size, though vram_used
/// has the same buffers in it.
bool counts_pins_twice(const version &amdgpu, bool dkms)
{
    const bool mended =
        amdgpu >= version{7, 3, 4} ||
        (amdgpu >= version{6, 18, 63} && amdgpu < version{6, 19});
    return amdgpu >= version{6, 9} && (dkms || !mended);
}

/// amdgpu_amdkfd_gpuvm_pin_bo() gives a credit for peermem's pins, which the
/// limit no longer reads in the later of AMD's own builds.
bool limit_credits_peermem(const version &amdgpu)
{
    return amdgpu < version{6, 18};
}

} // namespace

struct placement::buffer_state {
    bool pinned_in_vram = false;
    bool pinned_in_host = false;
    bool wanted_in_host = false;
    bool by_peermem = false;
    bool all_peer2peer = true;

    void include(const hold_record &hold)
    {
        pinned_in_vram |= hold.pinned && !hold.in_host;
        pinned_in_host |= hold.pinned && hold.in_host;
        wanted_in_host |= hold.in_host;
        by_peermem |= hold.by_peermem;
        all_peer2peer &= hold.peer2peer;
    }

    /// An importer that does not pin is told of the move, and follows.
    bool evicted() const { return wanted_in_host && !pinned_in_vram; }
};

placement::placement(const machine &owner)
    : machine_(owner), table_(owner.state().holds)
{
    if (pthread_mutex_lock(&table_.lock) == EOWNERDEAD) {
        pthread_mutex_consistent(&table_.lock);
    }
    std::map<process_number, bool> alive;
    remove_if([&](const hold_record &hold) {
        const auto [entry, added] = alive.try_emplace(hold.process);
        if (added) {
            entry->second = machine_.alive(hold.process);
        }
        return !entry->second;
    });
}

placement::~placement()
{
    pthread_mutex_unlock(&table_.lock);
}

// A process that is killed in here can at worst leave a record there twice.
template <typename predicate>
void placement::remove_if(const predicate &doomed) const
{
    for (size_t i = table_.used; i-- > 0;) {
        if (doomed(table_.records[i])) {
            table_.records[i] = table_.records[table_.used - 1];
            --table_.used;
        }
    }
}

placement::buffer_state placement::state_of(uint64_t buffer) const
{
    buffer_state state;
    for (size_t i = 0; i < table_.used; ++i) {
        if (table_.records[i].buffer == buffer) {
            state.include(table_.records[i]);
        }
    }
    return state;
}

int placement::add(hold_record added, uint64_t &ticket) const
{
    buffer_state state = state_of(added.buffer);
    // amdgpu_bo_pin() does not move what is pinned already.
    if (added.pinned &&
        (added.in_host ? state.pinned_in_vram : state.pinned_in_host)) {
        return EINVAL;
    }
    if (table_.used == table_.records.size()) {
        return ENOMEM;
    }
    const bool was_evicted = state.evicted();
    state.include(added);
    if (state.evicted() && !was_evicted) {
        machine_.count(added.process, counter_index(counter::evicted_bytes),
                       added.size);
    }
    ticket = added.ticket = ++table_.last_ticket;
    table_.records[table_.used] = added;
    ++table_.used;
    return 0;
}

int placement::attach(const buffer_key &key, uint64_t size, importer device,
                      process_number process, uint64_t &ticket) const
{
    const description &hardware = machine_.hardware();
    const kernel_description &kernel = hardware.kernel;
    if (!key.vram() || hardware.apu) {
        return 0;
    }
    const buffer_state state = state_of(key.id);
    hold_record hold{0, process, key.id, size, key.agent, key.from_kfd()};
    hold.peer2peer = device.peer2peer;
    // dma_buf_map_attachment() pins for everybody without move notification.
    hold.pinned = device.pins || !kernel.move_notify;
    const bool vram_pins = pins_in_vram(kernel, hardware.dkms);
    if (hold.pinned) {
        hold.in_host = !vram_pins || !device.peer2peer || !state.all_peer2peer;
        // The pin allows both places then, and takes the one it finds.
        hold.in_host |= state.pinned_in_host;
        return add(hold, ticket);
    }
    // The rest is amdgpu_dma_buf_map().
    if (state.pinned_in_vram && !vram_pins) {
        return EBUSY;
    }
    hold.in_host = !device.peer2peer;
    return hold.in_host ? add(hold, ticket) : 0;
}

int placement::pin_for_peermem(const buffer_key &key, uint64_t size,
                               process_number process, uint64_t &ticket) const
{
    if (!key.vram() || machine_.hardware().apu) {
        return 0;
    }
    hold_record hold{0, process, key.id, size, key.agent, key.from_kfd()};
    hold.pinned = true;
    hold.by_peermem = true;
    return add(hold, ticket);
}

void placement::release(uint64_t ticket, process_number process) const
{
    remove_if([&](const hold_record &hold) {
        return hold.ticket == ticket && hold.process == process;
    });
}

bool placement::evicted(uint64_t buffer) const
{
    return state_of(buffer).evicted();
}

held_memory placement::totals(uint32_t agent) const
{
    std::map<uint64_t, std::pair<const hold_record *, buffer_state>> buffers;
    for (size_t i = 0; i < table_.used; ++i) {
        const hold_record &hold = table_.records[i];
        if (hold.agent == agent) {
            auto &[any, state] = buffers[hold.buffer];
            any = &hold;
            state.include(hold);
        }
    }
    const description &hardware = machine_.hardware();
    const version &amdgpu = hardware.kernel.amdgpu;
    held_memory sum;
    for (const auto &entry : buffers) {
        const auto &[hold, state] = entry.second;
        sum.evicted += state.evicted() ? hold->size : 0;
        if (!state.pinned_in_vram || !hold->from_kfd ||
            !counts_pins_twice(amdgpu, hardware.dkms)) {
            continue;
        }
        sum.off_the_report += state.by_peermem ? 0 : hold->size;
        sum.off_the_limit +=
            state.by_peermem && limit_credits_peermem(amdgpu) ? 0 : hold->size;
    }
    return sum;
}

} // namespace rocm_dmabuf::sim
