// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/kfd_mapping.h"
#include "rocm/runtime/topology.h"
#include "util/mutex.h"

#include <map>

struct amdgpu_bo;
struct amdgpu_device;

namespace rocm_dmabuf::rocm {

/// The render nodes whose page tables ROCr's queues use. They are reached
/// through ROCr's own libdrm, which counts the users of each buffer: the kernel
/// would give the application's import and ours one handle. Thread-safe.
class render_nodes {
public:
    render_nodes(const runtime &rocm, topology &links)
        : rocm_(rocm), links_(links)
    {
    }

    /// False if libdrm will not share that GPU's node with us, or the driver
    /// is too old to let ROCr's queues use what it maps.
    bool can_map_for(const gpu &accessor)
    {
        return device_of(accessor) != nullptr;
    }

private:
    friend class render_mapping;

    struct imported {
        amdgpu_bo *object;
        uint64_t size;
    };

    struct libdrm {
        int (*initialize)(int, uint32_t *, uint32_t *, amdgpu_device **);
        int (*deinitialize)(amdgpu_device *);
        int (*get_fd)(amdgpu_device *);
        int (*import)(amdgpu_device *, unsigned, uint32_t, imported *);
        int (*map)(amdgpu_bo *, uint64_t, uint64_t, uint64_t, uint64_t,
                   uint32_t);
        int (*free)(amdgpu_bo *);
    };

    static std::optional<libdrm> find_libdrm(const api &hsa);
    amdgpu_device *device_of(const gpu &accessor);
    amdgpu_device *open_shared(const gpu &accessor) const;
    /// The mapping through which all others are published.
    std::shared_ptr<const kfd_mapping> publisher();

    const runtime &rocm_;
    topology &links_;
    const std::optional<libdrm> libdrm_ = find_libdrm(rocm_.hsa);
    ranked_mutex mutex_{lock_rank::render_nodes};
    std::map<const gpu *, amdgpu_device *> devices_ GUARDED_BY(mutex_);
    std::weak_ptr<const kfd_mapping> publisher_ GUARDED_BY(mutex_);
};

/// A dma-buf that is mapped through render nodes, as VMM memory is. For any GPU
/// but the buffer's own that attaches to it, and may move it out of VRAM.
class render_mapping {
public:
    /// `nodes` must be able to map for each GPU. Throws on failure, with
    /// error_kind::busy if somebody has pinned the buffer in the way.
    render_mapping(render_nodes &nodes, const gpu_list &accessors, int dmabuf,
                   size_t size);
    render_mapping(const render_mapping &) = delete;
    ~render_mapping();

    uintptr_t base() const { return addresses_.base(); }

private:
    render_mapping(render_nodes &nodes, size_t size);

    const render_nodes::libdrm &libdrm_;
    const std::shared_ptr<const kfd_mapping> publisher_;
    reservation addresses_;
    std::vector<amdgpu_bo *> objects_;
    size_t mapped_objects_ = 0;
};

} // namespace rocm_dmabuf::rocm
