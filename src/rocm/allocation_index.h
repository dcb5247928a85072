#pragma once

#include "rocm/allocation.h"

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

namespace rocm_dmabuf::rocm {

/// Finds the allocation that holds an address. Threads read it in parallel:
/// each takes a lock of its own, and a writer takes them all.
class allocation_index {
public:
    std::optional<allocation> find(uintptr_t address) const;
    std::vector<allocation> all() const;

    /// Adds it, unless its base is already covered. Returns what is there now.
    allocation insert(const allocation &added);

    /// Removes and returns whatever overlaps the range.
    std::vector<allocation> remove(uintptr_t base, size_t size);

    /// Returns whether that changed anything.
    bool set_mark(const allocation &which, allocation_mark mark, bool value);

private:
    struct alignas(64) reader_lock {
        std::mutex mutex;
    };
    class write_lock;

    std::mutex &my_lock() const;
    const allocation *locate(uintptr_t address) const;

    mutable std::array<reader_lock, 16> locks_;
    /// Keyed by last byte, so that one search finds the holder of an address.
    std::map<uintptr_t, allocation> by_last_byte_;
};

} // namespace rocm_dmabuf::rocm
