// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace rocm_dmabuf::nic {

struct extent {
    uint64_t start;
    uint64_t end;

    uint64_t size() const { return end - start; }
    bool contains(uint64_t address) const
    {
        return address >= start && address < end;
    }
    bool contains(const extent &other) const
    {
        return other.start >= start && other.end <= end;
    }
};

/// Rows that are extents, in ascending order and with no gap between them.
template <typename Row>
class extent_list {
public:
    extent_list() = default;
    explicit extent_list(std::vector<Row> rows) : rows_(std::move(rows))
    {
        if (rows_.empty()) {
            return;
        }
        start_ = rows_.front().start;
        size_ = rows_.back().end - start_;
        while (size_ >> shift_ > slots_per_row * rows_.size()) {
            ++shift_;
        }
        slots_.resize(((size_ - 1) >> shift_) + 1);
        const Row *row = rows_.data();
        for (uint64_t slot = 0; slot < slots_.size(); ++slot) {
            while (row->end <= start_ + (slot << shift_)) {
                ++row;
            }
            slots_[slot] = row;
        }
    }
    extent_list(extent_list &&) noexcept = default;
    extent_list &operator=(extent_list &&) noexcept = default;

    const std::vector<Row> &rows() const { return rows_; }

    /// Null if no row holds the address.
    const Row *find(uint64_t address) const
    {
        const auto found = std::partition_point(
            rows_.begin(), rows_.end(),
            [&](const Row &each) { return each.end <= address; });
        return address - start_ < size_ ? &*found : nullptr;
    }

    /// The row that holds the whole range, found in constant time. Also null
    /// behind a row that is far smaller than most.
    const Row *glance(uint64_t address, uint64_t length) const
    {
        const uint64_t offset = address - start_;
        if (offset >= size_) {
            return nullptr;
        }
        const Row *row = slots_[offset >> shift_];
        if (address >= row->end) {
            ++row;
            if (address >= row->end) {
                return nullptr;
            }
        }
        return length <= row->end - address ? row : nullptr;
    }

    /// The same, but null only if there is no such row.
    const Row *find(uint64_t address, uint64_t length) const
    {
        const Row *row = glance(address, length);
        row = row != nullptr ? row : find(address);
        return row != nullptr && length <= row->end - address ? row : nullptr;
    }

    bool covers(uint64_t address, uint64_t length) const
    {
        return address - start_ < size_ && length <= size_ - (address - start_);
    }

private:
    static constexpr uint64_t slots_per_row = 4;

    std::vector<Row> rows_;
    uint64_t start_ = 0;
    uint64_t size_ = 0;
    unsigned shift_ = 0;
    /// For each of equal steps through the addresses, the row at its start.
    std::vector<const Row *> slots_;
};

} // namespace rocm_dmabuf::nic
