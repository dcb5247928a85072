// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Gets of blocks from another process, through UCT.

#include "share/ipc_pair.h"

namespace rocm_dmabuf::test {

inline constexpr size_t cache_size = 32 * MiB;
inline constexpr size_t block = 16 * KiB;

struct reader {
    ucs_status_t start(size_t offset, uct_completion_t *done = nullptr) const
    {
        return ipc.start(operation::get, mine.at(offset), block,
                         theirs.address + offset, theirs.key.get(), done);
    }

    bool arrived(size_t offset, size_t length = block) const
    {
        return mine.holds(offset, length, 1, offset);
    }

    transport &ipc;
    const memory &mine;
    const remote_buffer &theirs;
};

inline void with_reader(job settings,
                        const std::function<void(const reader &)> &use)
{
    settings.ranks(2).run([&](rank &self) {
        ipc_side side(self);
        const pool_memory mine(cache_size, self.index() % gpu_count());
        mine.fill(self.index());
        std::unique_ptr<registration> registered;
        if (side.pair_up()) {
            use({side.ipc, mine, remote_buffer(side.sharing, self, 1)});
        } else {
            registered = side.offer(mine);
        }
        self.barrier();
    });
}

} // namespace rocm_dmabuf::test
