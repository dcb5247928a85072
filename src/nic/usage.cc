// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "nic/usage.h"

namespace rocm_dmabuf::nic {

void usage::note_path(const std::string &nic, path::route chosen)
{
    const lock_guard lock(mutex_);
    nics_[nic].chosen = chosen;
}

usage::share usage::add(const std::string &nic, path::route taken,
                        uint64_t bytes)
{
    const lock_guard lock(mutex_);
    entry &known = nics_.at(nic);
    tally &of = taken == path::route::dmabuf ? known.dmabuf : known.peermem;
    ++of.registrations;
    of.bytes += bytes;
    return {&of, {bytes}};
}

std::map<std::string, usage::row> usage::rows()
{
    std::map<std::string, row> all;
    const lock_guard lock(mutex_);
    for (const auto &[name, each] : nics_) {
        all[name] = {each.chosen,
                     {each.dmabuf.registrations, each.dmabuf.bytes},
                     {each.peermem.registrations, each.peermem.bytes}};
    }
    return all;
}

} // namespace rocm_dmabuf::nic
