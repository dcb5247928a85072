// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/memory/export_check.h"

#include "rocm/memory/memory_areas.h"
#include "rocm/runtime/spare_descriptors.h"
#include "util/mutex.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>
#include <optional>
#include <set>
#include <vector>

namespace rocm_dmabuf::rocm {
namespace {

/// The buffer objects that have passed, by their dma-buf's inode and their
/// address. Small allocations share one, and the check reads a long file.
class checked_buffers {
public:
    using identity = std::pair<ino_t, uintptr_t>;

    static checked_buffers &get()
    {
        // Never destroyed: memory may be registered during exit.
        static auto *const all = new checked_buffers;
        return *all;
    }

    bool has(const identity &buffer)
    {
        const lock_guard lock(mutex_);
        return passed_.count(buffer) != 0;
    }

    void add(const identity &buffer)
    {
        const lock_guard lock(mutex_);
        if (passed_.size() == most_kept) {
            passed_.clear();
        }
        passed_.insert(buffer);
    }

private:
    static constexpr size_t most_kept = 1024;

    ranked_mutex mutex_;
    std::set<identity> passed_ GUARDED_BY(mutex_);
};

/// DRM gives each buffer object its own range of file offsets, and every
/// mapping of it shows those. Nothing unless both addresses have one.
std::optional<bool> have_same_offset(uintptr_t one, uintptr_t other)
{
    std::vector<uint64_t> offsets;
    for_each_area([&](const memory_area &area) {
        for (const uintptr_t address : {one, other}) {
            if (address - area.start < area.end - area.start &&
                area.backing == memory_area::gpu_driver && area.offset != 0) {
                offsets.push_back(area.offset + (address - area.start));
            }
        }
        return area.end <= std::max(one, other);
    });
    return offsets.size() == 2 ? std::optional(offsets[0] == offsets[1])
                               : std::nullopt;
}

} // namespace

void settle_export(const api &hsa, const allocation &pool_memory) noexcept
{
    int fd = -1;
    uint64_t offset = 0;
    if (export_demand::exists() &&
        hsa.hsa_amd_portable_export_dmabuf(pointer_to(pool_memory.base),
                                           pool_memory.size, &fd,
                                           &offset) == HSA_STATUS_SUCCESS) {
        close(fd);
    }
}

void settle_export(const api &hsa, hsa_amd_vmem_alloc_handle_t handle) noexcept
{
    int fd = -1;
    if (export_demand::exists() && hsa.hsa_amd_vmem_export_shareable_handle(
                                       &fd, handle, 0) == HSA_STATUS_SUCCESS) {
        close(fd);
    }
}

bool is_another_buffer(int dmabuf, uint64_t offset, uintptr_t address)
{
    struct stat file {};
    fstat(dmabuf, &file);
    const uintptr_t start = address - offset;
    if (checked_buffers::get().has({file.st_ino, start})) {
        return false;
    }
    // Nothing touches the page, so the buffer stays where it is.
    const auto unmap = [](void *page) { munmap(page, page_size); };
    void *mapped = mmap(nullptr, page_size, PROT_NONE, MAP_SHARED, dmabuf, 0);
    if (mapped == MAP_FAILED) {
        return false;
    }
    const std::unique_ptr<void, decltype(unmap)> page(mapped, unmap);
    const std::optional<bool> is_same = spare_descriptors::cover(
        [&] { return have_same_offset(address_of(mapped), start); });
    if (is_same == true) {
        checked_buffers::get().add({file.st_ino, start});
    }
    return is_same == false;
}

} // namespace rocm_dmabuf::rocm
