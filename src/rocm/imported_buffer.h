#pragma once

#include "rocm/allocation.h"
#include "rocm/handles.h"
#include "rocm/topology.h"

#include <atomic>
#include <vector>

namespace rocm_dmabuf::rocm {

/// Another process's buffer object, mapped into this one. It goes through the
/// VMM calls because the interop ones leave a stale record behind in ROCr 6.
class imported_buffer {
public:
    /// The caller keeps `fd`, and may close it afterwards.
    imported_buffer(const system &rocm, topology &links, int fd, size_t size,
                    gpu_location owner);
    imported_buffer(const imported_buffer &) = delete;
    imported_buffer &operator=(const imported_buffer &) = delete;
    ~imported_buffer();

    const allocation &memory() const { return memory_; }

    /// Maps the buffer for a GPU, once. False if that GPU cannot reach it.
    bool grant(const gpu &accessor);

    /// After a grant has failed, ROCr 6 refuses that GPU this mapping for good,
    /// so the buffer must be imported anew.
    bool spoiled() const { return spoiled_; }

private:
    enum class access : uint8_t { untried, granted, unreachable };

    const api &hsa_;
    topology &links_;
    gpu_location owner_;
    allocation memory_;
    std::vector<std::atomic<access>> access_;
    std::atomic<bool> spoiled_{false};
};

} // namespace rocm_dmabuf::rocm
