// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/allocation.h"
#include "util/mutex.h"

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace rocm_dmabuf::rocm {

/// Finds the allocation that holds an address. Threads read it in parallel:
/// each takes a lock of its own, and a writer takes them all.
class allocation_index {
public:
    std::optional<allocation> find(uintptr_t address) const;
    std::vector<allocation> all() const;

    /// Adds it, unless that very range is there. Whatever else overlaps it goes
    /// into `displaced`. Returns what is there now.
    allocation insert(const allocation &added,
                      std::vector<allocation> &displaced);

    /// Removes and returns whatever overlaps the range.
    std::vector<allocation> remove(uintptr_t base, size_t size);

    /// Returns whether that changed anything.
    bool set_mark(const allocation &which, uint8_t mark, bool value);

private:
    /// Where an earlier search ended. Good until something is removed.
    struct hint {
        const allocation *found;
        uint64_t removals;
    };
    using hint_table = std::array<hint, 4096>;

    struct alignas(64) reader {
        ranked_mutex mutex{lock_rank::index};
        /// Programs send from the same buffers again and again, and a search
        /// of the tree costs a mispredicted branch at every other level.
        std::unique_ptr<hint_table> hints GUARDED_BY(mutex);
    };
    class write_lock;

    reader &my_reader() const;
    void erase(uintptr_t base, size_t size, std::vector<allocation> &removed);
    const allocation *locate(uintptr_t address) const;

    mutable std::array<reader, 16> readers_;
    uint64_t removals_ = 0;
    /// Keyed by last byte, so that one search finds the holder of an address.
    std::map<uintptr_t, allocation> by_last_byte_;
};

} // namespace rocm_dmabuf::rocm
