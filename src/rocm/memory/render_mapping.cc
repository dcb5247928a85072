// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/render_mapping.h"

#include "rocm/runtime/driver.h"
#include "util/error.h"
#include "util/shared_library.h"

#include <sys/ioctl.h>

namespace rocm_dmabuf::rocm {
namespace {

// From libdrm's and the kernel's interfaces.
constexpr unsigned dmabuf_handle_type = 2;
constexpr uint32_t map_operation = 1;
constexpr uint32_t unmap_operation = 2;

struct acquire_vm_args {
    uint32_t drm_fd;
    uint32_t gpu_id;
};

constexpr unsigned long acquire_vm = _IOW('K', 0x15, acquire_vm_args);

/// For libdrm's results, which are negative values of errno.
void require(int result)
{
    if (result != 0) {
        const error failure =
            errno_error("cannot import a peer's dma-buf", -result);
        throw result == -EBUSY ? error(error_kind::busy, failure.what())
                               : error(failure);
    }
}

} // namespace

std::optional<render_nodes::libdrm> render_nodes::find_libdrm(const api &hsa)
{
    const auto rocr = shared_library::loaded(hsa.library_path);
    // In the order in which the loader has searched for ROCr's own calls.
    const auto bind = [&](const char *name, auto &function) {
        return shared_library::global().bind(name, function) ||
               (rocr && rocr->bind(name, function));
    };
    libdrm found{};
    const bool is_whole =
        bind("amdgpu_device_initialize", found.initialize) &&
        bind("amdgpu_device_deinitialize", found.deinitialize) &&
        bind("amdgpu_device_get_fd", found.get_fd) &&
        bind("amdgpu_bo_import", found.import) &&
        bind("amdgpu_bo_va_op", found.map) &&
        bind("amdgpu_bo_free", found.free);
    return is_whole ? std::optional(found) : std::nullopt;
}

// libdrm answers with the device that it already has for that GPU. KFD, which
// ROCr has given a node, accepts that same one again and no other.
amdgpu_device *render_nodes::open_shared(const gpu &accessor) const
{
    if (!libdrm_ || !rocm_.has_vmm) {
        return nullptr;
    }
    const auto kfd = shared_kfd();
    const unique_fd node = open_device(links_.render_node(accessor.location));
    uint32_t major = 0;
    uint32_t minor = 0;
    amdgpu_device *device = nullptr;
    require(libdrm_->initialize(node.get(), &major, &minor, &device));
    acquire_vm_args args{static_cast<uint32_t>(libdrm_->get_fd(device)),
                         accessor.kfd_id};
    if (!call_driver(kfd->get(), acquire_vm, &args)) {
        libdrm_->deinitialize(device);
        return nullptr;
    }
    return device;
}

amdgpu_device *render_nodes::device_of(const gpu &accessor)
{
    const lock_guard lock(mutex_);
    const auto known = devices_.find(&accessor);
    return known != devices_.end()
               ? known->second
               : devices_.emplace(&accessor, open_shared(accessor))
                     .first->second;
}

std::shared_ptr<const kfd_mapping> render_nodes::publisher()
{
    const lock_guard lock(mutex_);
    std::shared_ptr<const kfd_mapping> found = publisher_.lock();
    if (found == nullptr) {
        publisher_ = found = std::make_shared<kfd_mapping>(rocm_.all_gpus());
    }
    return found;
}

// The other delegates to this one, so the destructor runs if it throws.
render_mapping::render_mapping(render_nodes &nodes, size_t size)
    : libdrm_(nodes.libdrm_.value()), publisher_(nodes.publisher()),
      addresses_(size)
{
}

render_mapping::render_mapping(render_nodes &nodes, const gpu_list &accessors,
                               int dmabuf, size_t size)
    : render_mapping(nodes, size)
{
    objects_.reserve(accessors.size());
    for (const gpu *each : accessors) {
        render_nodes::imported result{};
        require(libdrm_.import(nodes.device_of(*each), dmabuf_handle_type,
                               dmabuf, &result));
        objects_.push_back(result.object);
        require(libdrm_.map(result.object, 0, size, base(), 0, map_operation));
        ++mapped_objects_;
    }
    // A render node neither waits for the page tables nor flushes the TLBs of
    // KFD's queues, which might reach what lay at these addresses before.
    require(publisher_->publish_page_tables() ? 0 : -errno);
}

render_mapping::~render_mapping()
{
    bool is_unmapped = true;
    for (size_t i = 0; i < objects_.size(); ++i) {
        is_unmapped &= i >= mapped_objects_ ||
                       libdrm_.map(objects_[i], 0, addresses_.size(), base(), 0,
                                   unmap_operation) == 0;
    }
    if (!publisher_->publish_page_tables() || !is_unmapped) {
        addresses_.keep_for_good();
    }
    for (amdgpu_bo *each : objects_) {
        libdrm_.free(each);
    }
}

} // namespace rocm_dmabuf::rocm
