// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/hold.h"

#include "sim/process/process.h"

namespace rocm_dmabuf::sim {

hold::~hold()
{
    if (ticket_ != 0) {
        placement(this_machine()).release(ticket_, this_process());
    }
}

int hold::attach(const buffer &memory, importer device)
{
    return placement(this_machine())
        .attach(memory.key(), memory.size(), device, this_process(), ticket_);
}

int hold::import_on_gpu(const buffer &memory, int agent)
{
    const description &machine = hardware();
    if (machine.gpu_of(memory.agent()) == machine.gpu_of(agent)) {
        return 0;
    }
    // amdgpu_dma_buf_attach()
    const bool peer2peer =
        machine.same_hive(memory.agent(), agent) ||
        (machine.kernel.peer2peer(false) && machine.bar != bar_size::small);
    return attach(memory, {false, peer2peer});
}

int hold::pin_for_peermem(const buffer &memory)
{
    return placement(this_machine())
        .pin_for_peermem(memory.key(), memory.size(), this_process(), ticket_);
}

bool is_evicted(const buffer &memory)
{
    return memory.vram() && !placement::nothing_held(this_machine()) &&
           placement(this_machine()).evicted(memory.key().id);
}

} // namespace rocm_dmabuf::sim
