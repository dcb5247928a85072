// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/kfd_mapping.h"

#include "rocm/runtime/driver.h"
#include "util/error.h"

#include <sys/ioctl.h>

namespace rocm_dmabuf::rocm {
namespace {

// From the kernel's interface. <linux/kfd_ioctl.h> would need libdrm's headers.
struct dmabuf_info_args {
    uint64_t size;
    uint64_t metadata_ptr;
    uint32_t metadata_size;
    uint32_t gpu_id;
    uint32_t flags;
    uint32_t dmabuf_fd;
};

struct import_args {
    uint64_t va_addr;
    uint64_t handle;
    uint32_t gpu_id;
    uint32_t dmabuf_fd;
};

struct ipc_import_args {
    uint64_t handle;
    uint64_t va_addr;
    uint64_t mmap_offset;
    ipc_handle share_handle;
    uint32_t gpu_id;
    uint32_t flags;
};

struct allocation_args {
    uint64_t va_addr;
    uint64_t size;
    uint64_t handle;
    uint64_t mmap_offset;
    uint32_t gpu_id;
    uint32_t flags;
};

struct mapping_args {
    uint64_t handle;
    uint64_t device_ids_array_ptr;
    uint32_t n_devices;
    uint32_t n_success;
};

constexpr unsigned long allocate_memory = _IOWR('K', 0x16, allocation_args);
constexpr unsigned long free_memory = _IOW('K', 0x17, uint64_t);
constexpr unsigned long map_to_gpus = _IOWR('K', 0x18, mapping_args);
constexpr unsigned long unmap_from_gpus = _IOWR('K', 0x19, mapping_args);
constexpr unsigned long get_dmabuf_info = _IOWR('K', 0x1c, dmabuf_info_args);
constexpr unsigned long import_dmabuf = _IOWR('K', 0x1d, import_args);
constexpr unsigned long import_ipc_handle = _IOWR('K', 0x80, ipc_import_args);

constexpr uint32_t driver_pages = 1U << 1;
constexpr uint32_t user_pages = 1U << 2;
constexpr uint32_t coherent = 1U << 26;
constexpr uint32_t writable = 1U << 31;

const char *const cannot_import = "cannot import a peer's dma-buf";
const char *const cannot_map_host = "cannot map host memory for the GPUs";

void require(bool worked, const char *failure)
{
    if (!worked) {
        throw errno_error(failure);
    }
}

} // namespace

dmabuf_info describe_dmabuf(int dmabuf)
{
    // The call fails unless the buffer's metadata fits, and this is its limit.
    std::array<char, 256> metadata{};
    dmabuf_info_args info{};
    info.metadata_ptr = address_of(metadata.data());
    info.metadata_size = metadata.size();
    info.dmabuf_fd = dmabuf;
    const auto kfd = shared_kfd();
    require(call_driver(kfd->get(), get_dmabuf_info, &info), cannot_import);
    return {info.size, info.gpu_id};
}

// The others delegate to this one, so the destructor runs if they throw.
kfd_mapping::kfd_mapping(size_t size, const gpu_list &accessors)
    : kfd_(shared_kfd()), addresses_(size)
{
    gpu_ids_.reserve(accessors.size());
    for (const gpu *each : accessors) {
        gpu_ids_.push_back(each->kfd_id);
    }
}

// On any GPU but its own, the import would attach to the dma-buf.
kfd_mapping::kfd_mapping(const gpu_list &accessors, int dmabuf,
                         const dmabuf_info &info, const ipc_handle &handle)
    : kfd_mapping(info.size, accessors)
{
    if (handle != ipc_handle{}) {
        ipc_import_args args{0, base(), 0, handle, info.kfd_id, 0};
        require(call_driver(kfd_->get(), import_ipc_handle, &args),
                cannot_import);
        handle_ = args.handle;
    } else {
        import_args args{base(), 0, info.kfd_id, static_cast<uint32_t>(dmabuf)};
        require(call_driver(kfd_->get(), import_dmabuf, &args), cannot_import);
        handle_ = args.handle;
    }
    map(cannot_import);
}

kfd_mapping::kfd_mapping(const gpu_list &accessors, uintptr_t pages,
                         size_t size)
    : kfd_mapping(size, accessors)
{
    allocate(user_pages, pages);
}

kfd_mapping::kfd_mapping(const gpu_list &accessors)
    : kfd_mapping(page_size, accessors)
{
    allocate(driver_pages, 0);
}

void kfd_mapping::allocate(uint32_t flags, uintptr_t pages)
{
    allocation_args args{base(),           addresses_.size(),          0, pages,
                         gpu_ids_.front(), flags | coherent | writable};
    require(call_driver(kfd_->get(), allocate_memory, &args), cannot_map_host);
    handle_ = args.handle;
    map(cannot_map_host);
}

void kfd_mapping::map(const char *failure)
{
    mapping_args args{handle_.value(), address_of(gpu_ids_.data()),
                      static_cast<uint32_t>(gpu_ids_.size()), 0};
    const bool mapped = call_driver(kfd_->get(), map_to_gpus, &args);
    mapped_gpus_ = args.n_success;
    require(mapped, failure);
}

bool kfd_mapping::publish_page_tables() const noexcept
{
    mapping_args args{handle_.value_or(0), address_of(gpu_ids_.data()),
                      mapped_gpus_, 0};
    return call_driver(kfd_->get(), map_to_gpus, &args);
}

kfd_mapping::~kfd_mapping()
{
    if (!handle_) {
        return;
    }
    mapping_args args{*handle_, address_of(gpu_ids_.data()), mapped_gpus_, 0};
    if ((mapped_gpus_ != 0 &&
         !call_driver(kfd_->get(), unmap_from_gpus, &args)) ||
        !call_driver(kfd_->get(), free_memory, &*handle_)) {
        addresses_.keep_for_good();
    }
}

} // namespace rocm_dmabuf::rocm
