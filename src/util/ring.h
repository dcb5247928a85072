// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace rocm_dmabuf {

/// A FIFO whose elements keep the position they were pushed at. Unlike
/// std::deque, it stops allocating once it has grown.
template <typename T>
class ring {
public:
    uint64_t begin_position() const { return begin_; }
    uint64_t end_position() const { return end_; }
    bool empty() const { return begin_ == end_; }

    T &at(uint64_t position) { return slots_[position & (slots_.size() - 1)]; }
    T &front() { return at(begin_); }
    T &back() { return at(end_ - 1); }

    /// After this, the next push cannot throw.
    void make_room()
    {
        if (end_ - begin_ < slots_.size()) {
            return;
        }
        std::vector<T> larger(std::max<size_t>(16, 2 * slots_.size()));
        for (uint64_t position = begin_; position != end_; ++position) {
            larger[position & (larger.size() - 1)] = std::move(at(position));
        }
        slots_ = std::move(larger);
    }

    void push(T value)
    {
        make_room();
        at(end_++) = std::move(value);
    }

    T pop() { return std::move(at(begin_++)); }

private:
    std::vector<T> slots_;
    uint64_t begin_ = 0;
    uint64_t end_ = 0;
};

} // namespace rocm_dmabuf
