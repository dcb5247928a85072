// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/kfd_mapping.h"

#include "util/error.h"
#include "util/mutex.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <array>

namespace rocm_dmabuf::rocm {
namespace {

// At this alignment, the GPU's page tables can use their large entries.
constexpr size_t alignment = 2 << 20;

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

struct mapping_args {
    uint64_t handle;
    uint64_t device_ids_array_ptr;
    uint32_t n_devices;
    uint32_t n_success;
};

constexpr unsigned long free_memory = _IOW('K', 0x17, uint64_t);
constexpr unsigned long map_to_gpus = _IOWR('K', 0x18, mapping_args);
constexpr unsigned long unmap_from_gpus = _IOWR('K', 0x19, mapping_args);
constexpr unsigned long get_dmabuf_info = _IOWR('K', 0x1c, dmabuf_info_args);
constexpr unsigned long import_dmabuf = _IOWR('K', 0x1d, import_args);

// One descriptor serves all mappings, and goes with the last of them. KFD ties
// it to the same state of the process as ROCr's.
std::shared_ptr<const unique_fd> shared_kfd()
{
    static ranked_mutex mutex;
    static std::weak_ptr<const unique_fd> in_use;
    const lock_guard lock(mutex);
    std::shared_ptr<const unique_fd> kfd = in_use.lock();
    if (kfd == nullptr) {
        unique_fd opened(open("/dev/kfd", O_RDWR | O_CLOEXEC));
        if (!opened.valid()) {
            throw errno_error("cannot open /dev/kfd");
        }
        in_use = kfd = std::make_shared<unique_fd>(std::move(opened));
    }
    return kfd;
}

bool call(const unique_fd &kfd, unsigned long request, void *arguments)
{
    int result = 0;
    do {
        result = ioctl(kfd.get(), request, arguments);
    } while (result != 0 && (errno == EINTR || errno == EAGAIN));
    return result == 0;
}

void require(bool worked)
{
    if (!worked) {
        throw errno_error("cannot import a peer's dma-buf");
    }
}

} // namespace

kfd_mapping::kfd_mapping(int dmabuf, const std::vector<const gpu *> &accessors)
    : kfd_(shared_kfd())
{
    gpu_ids_.reserve(accessors.size());
    for (const gpu *each : accessors) {
        gpu_ids_.push_back(each->kfd_id);
    }
    try {
        map(dmabuf);
    } catch (...) {
        release();
        throw;
    }
}

void kfd_mapping::map(int dmabuf)
{
    // The call fails unless the buffer's metadata fits, and this is its limit.
    std::array<char, 256> metadata{};
    dmabuf_info_args info{};
    info.metadata_ptr = address_of(metadata.data());
    info.metadata_size = metadata.size();
    info.dmabuf_fd = dmabuf;
    require(call(*kfd_, get_dmabuf_info, &info));
    size_ = info.size;

    // The GPUs share the process's addresses, so these must stay unused.
    void *reserved = mmap(nullptr, size_ + alignment, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(reserved != MAP_FAILED);
    reservation_ = reserved;
    base_ = (address_of(reserved) + alignment - 1) & ~(alignment - 1);

    // On any GPU but its own, the import would attach to the dma-buf.
    import_args imported{};
    imported.va_addr = base_;
    imported.gpu_id = info.gpu_id;
    imported.dmabuf_fd = dmabuf;
    require(call(*kfd_, import_dmabuf, &imported));
    handle_ = imported.handle;

    mapping_args mapping{*handle_, address_of(gpu_ids_.data()),
                         static_cast<uint32_t>(gpu_ids_.size()), 0};
    const bool mapped = call(*kfd_, map_to_gpus, &mapping);
    mapped_gpus_ = mapping.n_success;
    require(mapped);
}

void kfd_mapping::release() noexcept
{
    if (handle_) {
        mapping_args mapping{*handle_, address_of(gpu_ids_.data()),
                             mapped_gpus_, 0};
        if ((mapped_gpus_ != 0 && !call(*kfd_, unmap_from_gpus, &mapping)) ||
            !call(*kfd_, free_memory, &*handle_)) {
            return; // The GPUs may still have the addresses.
        }
    }
    if (reservation_ != nullptr) {
        munmap(reservation_, size_ + alignment);
    }
}

} // namespace rocm_dmabuf::rocm
