// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "clients/mpi/application.h"

namespace rocm_dmabuf::test {

pattern words_of(int rank, int step)
{
    return [=](size_t index) {
        return (int64_t{rank + 1} << 40) + (int64_t{step} << 30) +
               static_cast<int64_t>(index);
    };
}

pattern constant(int64_t value)
{
    return [=](size_t) { return value; };
}

words::words(size_t count, hip_memory::allocator source, const pattern &initial)
    : count_(count), memory_(count * sizeof(int64_t), world().gpu, source)
{
    fill(initial);
}

int64_t *words::at(size_t index) const
{
    return reinterpret_cast<int64_t *>(memory_.at()) + index;
}

void words::fill(const pattern &values) const
{
    std::vector<int64_t> host(count_);
    for (size_t i = 0; i < count_; ++i) {
        host[i] = values(i);
    }
    hip_copy(at(), host.data(), memory_.size());
}

testing::AssertionResult words::holds(const pattern &expected) const
{
    std::vector<int64_t> host(count_);
    hip_copy(host.data(), at(), memory_.size());
    for (size_t i = 0; i < count_; ++i) {
        if (host[i] != expected(i)) {
            return testing::AssertionFailure()
                   << "word " << i << " of " << count_ << " is " << host[i]
                   << ", not " << expected(i);
        }
    }
    return testing::AssertionSuccess();
}

void application::expect_no_copy(const traffic &before, int count, int messages)
{
    if (count < large) {
        return;
    }
    const size_t bytes = sizeof(int64_t) * count * messages;
    if (hip_memory::is_on_host(GetParam())) {
        before.expect_host_memory(bytes);
        before.expect_no_staging();
    } else {
        before.expect_route(bytes);
    }
}

std::string
name_of(const testing::TestParamInfo<hip_memory::allocator> &allocator)
{
    return std::array{"hipMalloc", "hipMallocAsync", "hipMallocManaged",
                      "hipHostMalloc"}
        .at(allocator.param);
}

strided_type::strided_type(int blocks, int block)
    : blocks_(blocks), block_(block)
{
    MPI_Type_vector(blocks, block, 2 * block, MPI_INT64_T, &type_);
    MPI_Type_commit(&type_);
}

pattern strided_type::in_place(const pattern &source) const
{
    return [=](size_t i) { return i / block_ % 2 == 0 ? source(i) : 0; };
}

pattern strided_type::packed(const pattern &source) const
{
    return [=](size_t i) {
        return static_cast<int>(i) < count() ? source(i + i / block_ * block_)
                                             : 0;
    };
}

} // namespace rocm_dmabuf::test
