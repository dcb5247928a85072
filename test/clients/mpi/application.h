// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The base of the cases that need an MPI that was built for ROCm.

#include "clients/mpi/world.h"

#include <array>
#include <functional>

namespace rocm_dmabuf::test {

/// The value of each word of an array.
using pattern = std::function<int64_t(size_t index)>;

pattern words_of(int rank, int step = 0);
pattern constant(int64_t value);

/// An array of MPI_INT64_T that only HIP's copies touch.
class words {
public:
    words(size_t count, hip_memory::allocator source, const pattern &initial);

    int64_t *at(size_t index = 0) const;
    void fill(const pattern &values) const;
    testing::AssertionResult holds(const pattern &expected) const;

private:
    size_t count_;
    hip_memory memory_;
};

/// Each case runs on each of HIP's allocators.
class application : public testing::TestWithParam<hip_memory::allocator> {
protected:
    /// In words. From the last on, nothing is eager.
    static constexpr int large = (1 << 18) + 3;
    static constexpr std::array<int, 3> counts{1, 700, large};

    static words allocate(size_t count, const pattern &initial)
    {
        return {count, GetParam(), initial};
    }

    /// If `count` is large, so many messages of it took no detour.
    static void expect_no_copy(const traffic &before, int count, int messages);
};

std::string
name_of(const testing::TestParamInfo<hip_memory::allocator> &allocator);

#define ON_EACH_ALLOCATOR(suite)                                               \
    INSTANTIATE_TEST_SUITE_P(                                                  \
        on, suite,                                                             \
        testing::Values(hip_memory::plain, hip_memory::stream_ordered,         \
                        hip_memory::managed, hip_memory::pinned),              \
        name_of)

/// Every other block of an array, as the face of a grid is.
class strided_type {
public:
    strided_type(int blocks, int block);
    ~strided_type() { MPI_Type_free(&type_); }
    strided_type(const strided_type &) = delete;
    strided_type &operator=(const strided_type &) = delete;

    MPI_Datatype get() const { return type_; }
    /// The words that it selects. The array has twice as many.
    int count() const { return blocks_ * block_; }
    /// An array of zeros that has received `source` through this type.
    pattern in_place(const pattern &source) const;
    /// The same, if it has received them as contiguous words.
    pattern packed(const pattern &source) const;

private:
    int blocks_;
    int block_;
    MPI_Datatype type_ = MPI_DATATYPE_NULL;
};

} // namespace rocm_dmabuf::test
