// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/gpu_memory.h"

#include "sim/gpu/hold.h"
#include "sim/process/process.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <algorithm>
#include <cstring>

namespace rocm_dmabuf::sim {
namespace {

using move_function = void *(*)(void *, const void *, size_t);

/// ThreadSanitizer cannot see doorbells and signals, so it would report every
/// copy that went through its own memmove as a race.
move_function uninstrumented_memmove()
{
    static const auto found = reinterpret_cast<move_function>(
        dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), "memmove"));
    return found != nullptr ? found : &memmove;
}

bool on_device(const buffer *memory)
{
    return memory != nullptr && memory->vram() && !is_evicted(*memory);
}

counter direction(bool from_vram, bool to_vram)
{
    if (from_vram) {
        return to_vram ? counter::device_to_device_bytes
                       : counter::device_to_host_bytes;
    }
    return to_vram ? counter::host_to_device_bytes
                   : counter::host_to_host_bytes;
}

} // namespace

void prepare_copies()
{
    uninstrumented_memmove();
}

gpu_memory::extent gpu_memory::translate(uint64_t address, uint64_t size,
                                         access kind) const
{
    if (const gpu_mapping *entry = table_.find(address); entry != nullptr) {
        if (kind == access::write && !entry->writable) {
            throw page_fault{address, true};
        }
        const uint64_t distance = address - entry->address;
        return {entry->memory->data() + entry->offset + distance,
                std::min(size, entry->size - distance), entry->memory.get()};
    }
    const uint64_t shared = table_.shared_bytes(address);
    if (shared == 0) {
        throw page_fault{address, false};
    }
    return {reinterpret_cast<char *>(address), std::min(size, shared), nullptr};
}

void gpu_memory::copy(uint64_t destination, uint64_t source,
                      uint64_t size) const
{
    for (uint64_t done = 0; done < size;) {
        const extent from = translate(source + done, size - done, access::read);
        const extent to =
            translate(destination + done, from.size, access::write);
        uninstrumented_memmove()(to.data, from.data, to.size);
        count(direction(on_device(from.memory), on_device(to.memory)), to.size);
        done += to.size;
    }
}

void gpu_memory::fill(uint64_t destination, const void *pattern,
                      uint64_t pattern_size, uint64_t size) const
{
    const auto *bytes = static_cast<const char *>(pattern);
    for (uint64_t done = 0; done < size;) {
        const extent to =
            translate(destination + done, size - done, access::write);
        uint64_t filled = 0;
        for (; filled < std::min(to.size, pattern_size); ++filled) {
            to.data[filled] = bytes[(done + filled) % pattern_size];
        }
        for (; filled < to.size; filled *= 2) {
            uninstrumented_memmove()(to.data + filled, to.data,
                                     std::min(filled, to.size - filled));
        }
        done += to.size;
    }
}

} // namespace rocm_dmabuf::sim
