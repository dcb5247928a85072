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
