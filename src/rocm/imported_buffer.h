// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/kfd_mapping.h"
#include "rocm/topology.h"

#include <vector>

namespace rocm_dmabuf::rocm {

/// Another process's buffer object, as this one sees it.
class peer_buffer {
public:
    explicit peer_buffer(const allocation &memory) : memory_(memory) {}

    const allocation &memory() const { return memory_; }
    bool is_mapped_for(const gpu &accessor) const;

protected:
    allocation memory_;
    std::vector<const gpu *> accessors_;
};

/// Maps one for every GPU that can reach it. It goes through KFD, which leaves
/// the buffer in VRAM. The VMM calls would attach to the dma-buf, which moves
/// it to host memory on many kernels.
class imported_buffer : public peer_buffer {
public:
    /// The caller keeps `fd`, and may close it afterwards. Nothing can be
    /// refused once this has succeeded.
    imported_buffer(const runtime &rocm, topology &links, int fd,
                    gpu_location owner);
    imported_buffer(const imported_buffer &) = delete;
    imported_buffer &operator=(const imported_buffer &) = delete;
    ~imported_buffer();

    /// False once it is open, and where a touch would move it out of VRAM.
    bool can_open_to_cpu() const { return can_open_to_cpu_; }
    /// Maps it at the same address for the CPU, unless the driver refuses.
    void open_to_cpu(int fd);

private:
    std::optional<kfd_mapping> mapping_;
    bool can_open_to_cpu_;
};

} // namespace rocm_dmabuf::rocm
