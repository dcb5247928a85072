// SPDX-License-Identifier: BSD-3-Clause
// One GPU agent's view of this process's addresses.
#pragma once

#include "sim/gpu/buffer.h"

#include <map>

namespace rocm_dmabuf::sim {

struct gpu_mapping {
    buffer_ref memory;
    uint64_t address;
    uint64_t offset;
    uint64_t size;
    bool writable;
    /// The handle that it was made through.
    uint64_t handle;
    /// KFD knows nothing of what the render node maps, which is all of VMM.
    bool through_kfd;
};

class page_table {
public:
    /// False if the range is in use.
    bool map(const gpu_mapping &entry);
    /// False if the handle has no mapping that starts there.
    bool unmap(uint64_t address, uint64_t handle);
    /// The lowest mapping that overlaps the range, or null.
    const gpu_mapping *find(uint64_t address, uint64_t size = 1) const;
    const std::map<uint64_t, gpu_mapping> &entries() const { return by_end_; }

    /// Makes host memory accessible at its own address, as the SVM API does.
    void share(uint64_t start, uint64_t end);
    /// How many bytes from the address on are shared so.
    uint64_t shared_bytes(uint64_t address) const;

private:
    std::map<uint64_t, gpu_mapping> by_end_;
    std::map<uint64_t, uint64_t> shared_start_by_end_;
};

} // namespace rocm_dmabuf::sim
