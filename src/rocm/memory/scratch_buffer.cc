// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/scratch_buffer.h"

#include "rocm/memory/allocation.h"
#include "rocm/runtime/driver.h"
#include "util/error.h"

#include <fcntl.h>
#include <sys/ioctl.h>

namespace rocm_dmabuf::rocm {
namespace {

// From the kernel's interface, whose headers come with libdrm.
union create_args {
    struct {
        uint64_t size;
        uint64_t alignment;
        uint64_t domains;
        uint64_t flags;
    } in;
    uint32_t handle;
};

struct map_args {
    uint32_t handle;
    uint32_t padding;
    uint32_t operation;
    uint32_t flags;
    uint64_t address;
    uint64_t offset;
    uint64_t size;
};

struct export_args {
    uint32_t handle;
    uint32_t flags;
    int32_t fd;
};

struct close_args {
    uint32_t handle;
    uint32_t padding;
};

constexpr unsigned long gem_close = _IOW('d', 0x09, close_args);
constexpr unsigned long prime_export = _IOWR('d', 0x2d, export_args);
constexpr unsigned long gem_create = _IOWR('d', 0x40, create_args);
constexpr unsigned long gem_map = _IOW('d', 0x48, map_args);

constexpr uint64_t vram_domain = 4;
constexpr uint32_t map_operation = 1;
constexpr uint32_t readable = 1U << 1;

} // namespace

scratch_buffer::scratch_buffer(const std::string &render_node, size_t size)
    : scratch_buffer(open_device(render_node))
{
    create_args created{{size, page_size, vram_domain, 0}};
    if (!call_driver(node(), gem_create, &created)) {
        throw errno_error("cannot allocate a scratch buffer");
    }
    handle_ = created.handle;

    // Linux 6.12 counts only mapped buffers in fdinfo. Any address will do.
    map_args mapped{handle_, 0, map_operation, readable, 1U << 30, 0, size};
    export_args exported{handle_, O_CLOEXEC | O_RDWR, -1};
    if (!call_driver(node(), gem_map, &mapped) ||
        !call_driver(node(), prime_export, &exported)) {
        throw errno_error("cannot export a scratch buffer");
    }
    dmabuf_.reset(exported.fd);
}

// Closing the node would not do, if another thread has forked meanwhile.
scratch_buffer::~scratch_buffer()
{
    if (handle_ != 0) {
        close_args closed{handle_, 0};
        call_driver(node(), gem_close, &closed);
    }
}

} // namespace rocm_dmabuf::rocm
