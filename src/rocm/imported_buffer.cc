// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "rocm/imported_buffer.h"

#include "util/counters.h"
#include "util/error.h"

#include <sys/mman.h>

#include <algorithm>

namespace rocm_dmabuf::rocm {

imported_buffer::imported_buffer(const runtime &rocm, topology &links, int fd,
                                 gpu_location owner)
    : peer_buffer(
          {0, 0, next_allocation_id(), rocm.gpu_at(owner), memory_kind::peer}),
      can_open_to_cpu_(
          std::all_of(rocm.gpus.begin(), rocm.gpus.end(),
                      [](const gpu &each) { return each.large_bar; }))
{
    std::vector<const gpu *> candidates;
    for (const gpu &each : rocm.gpus) {
        if (owner == unknown_location || links.can_map(each.location, owner)) {
            candidates.push_back(&each);
        }
    }
    if (candidates.empty()) {
        throw error(error_kind::unsupported,
                    "KFD cannot map a peer's buffer for any of our GPUs, and "
                    "no other import keeps it in VRAM");
    }
    // Without the owner, only KFD's refusal tells which GPU has no link to it.
    const size_t single_tries =
        owner == unknown_location && candidates.size() > 1 ? candidates.size()
                                                           : 0;
    for (size_t tried = 0;; ++tried) {
        try {
            accessors_ =
                tried == 0 ? candidates : std::vector{candidates[tried - 1]};
            mapping_.emplace(fd, accessors_);
            break;
        } catch (const error &) {
            if (tried == single_tries) {
                throw;
            }
        }
    }
    memory_.base = mapping_->base();
    memory_.size = mapping_->size();
    count(counter::ipc_imports);
    count(counter::ipc_mapped_bytes, static_cast<int64_t>(memory_.size));
}

imported_buffer::~imported_buffer()
{
    // First, so that the counter never falls before the memory is let go.
    mapping_.reset();
    count(counter::ipc_mapped_bytes, -static_cast<int64_t>(memory_.size));
}

void imported_buffer::open_to_cpu(int fd)
{
    can_open_to_cpu_ = false;
    const auto map_at = [&](uintptr_t address, int flags) {
        return mmap(pointer_to(address), memory_.size, PROT_READ | PROT_WRITE,
                    MAP_SHARED | flags, fd, 0);
    };
    // A refusal of the fixed mapping would leave a hole in the reservation.
    if (void *trial = map_at(0, 0); trial != MAP_FAILED) {
        munmap(trial, memory_.size);
        if (map_at(memory_.base, MAP_FIXED) == MAP_FAILED) {
            throw errno_error("cannot map a peer's buffer for the CPU");
        }
        // A child would keep the owner's memory from coming back.
        madvise(pointer_to(memory_.base), memory_.size, MADV_DONTFORK);
    }
}

bool peer_buffer::is_mapped_for(const gpu &accessor) const
{
    return std::find(accessors_.begin(), accessors_.end(), &accessor) !=
           accessors_.end();
}

} // namespace rocm_dmabuf::rocm
