// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/memory/allocation.h"

#include <array>
#include <vector>

namespace rocm_dmabuf::rocm {

/// Allocations that do not overlap, in the order of their addresses. A search
/// reads a few dense arrays, where a tree's would miss the cache at each level.
/// With std::map, one among 10,000 takes twice as long, and one among 100,000
/// four times. Any change may move every allocation.
class allocation_map {
public:
    /// The lowest that ends above `address`; null if there is none.
    const allocation *first_past(uintptr_t address) const;
    std::vector<allocation> all() const;

    void insert(const allocation &added);
    void erase(const allocation &present) noexcept;
    /// Replaces the one that has the same range.
    void update(const allocation &changed);

private:
    struct run {
        static constexpr size_t capacity = 16;

        /// Each allocation's, and then the highest address.
        std::array<uintptr_t, capacity> last_bytes;
        std::array<allocation, capacity> members;
        size_t count = 0;

        run() { last_bytes.fill(UINTPTR_MAX); }
        size_t position_of(uintptr_t address) const;
        void insert(const allocation &added);
        void erase(size_t position);
        /// Moves those from `position` on into the other run.
        void hand_over(size_t position, run &other);
    };

    // An index counts the runs in use, in the order of their addresses.
    size_t index_of(uintptr_t address) const;
    run &at(size_t index) { return store_[order_[index]]; }
    void note_last_byte(size_t index);
    void add_run(size_t index);
    void remove_run(size_t index) noexcept;
    void make_room_in(size_t index);
    void join_if_sparse(size_t index) noexcept;

    /// In one block, so that a search needs few of the CPU's translations.
    std::vector<run> store_;
    /// Places in it: first of the runs in use, none of which is empty, and then
    /// of the others.
    std::vector<uint32_t> order_;
    std::vector<uintptr_t> last_bytes_; ///< of each run in use
};

} // namespace rocm_dmabuf::rocm
