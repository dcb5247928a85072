// SPDX-License-Identifier: BSD-3-Clause
// A buffer that KFD did not allocate, as a graphics API or Mooncake makes one.
#pragma once

#include "util/unique_fd.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <libdrm/amdgpu.h>
#include <libdrm/amdgpu_drm.h>

// The simulator has these functions, so the tests need not link libdrm.
#define LIBDRM(name)                                                           \
    (reinterpret_cast<decltype(name) *>(dlsym(RTLD_DEFAULT, #name)))

namespace rocm_dmabuf::test {

/// The dma-buf of a new buffer on the first GPU. Not valid on failure.
inline unique_fd allocate_gem_buffer(size_t size)
{
    const unique_fd node(open("/dev/dri/renderD128", O_RDWR | O_CLOEXEC));
    uint32_t version = 0;
    amdgpu_device_handle device = nullptr;
    if (LIBDRM(amdgpu_device_initialize)(node.get(), &version, &version,
                                         &device) != 0) {
        return {};
    }
    amdgpu_bo_alloc_request request{size, 0, AMDGPU_GEM_DOMAIN_VRAM, 0};
    amdgpu_bo_handle object = nullptr;
    uint32_t fd = -1;
    if (LIBDRM(amdgpu_bo_alloc)(device, &request, &object) == 0) {
        LIBDRM(amdgpu_bo_export)(object, amdgpu_bo_handle_type_dma_buf_fd, &fd);
        LIBDRM(amdgpu_bo_free)(object);
    }
    LIBDRM(amdgpu_device_deinitialize)(device);
    return unique_fd(static_cast<int>(fd));
}

} // namespace rocm_dmabuf::test
