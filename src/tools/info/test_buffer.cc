// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "tools/info/test_buffer.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <stdexcept>
#include <vector>

namespace rocm_dmabuf::info {

namespace {

// The message lies inside its allocation, so a wrong dma-buf offset shows.
constexpr size_t margin = 4096 + 72;
constexpr size_t buffer_size = margin + message_size + margin;
static_assert(buffer_size % sizeof(uint32_t) == 0);

using bytes = std::vector<unsigned char>;

bytes noise(unsigned seed)
{
    std::mt19937 next(seed);
    bytes data(buffer_size);
    for (size_t at = 0; at < buffer_size; at += sizeof(uint32_t)) {
        const auto word = static_cast<uint32_t>(next());
        std::memcpy(&data[at], &word, sizeof(word));
    }
    return data;
}

} // namespace

test_buffer::test_buffer(const rocm::runtime &rocr, const rocm::gpu &gpu,
                         tools::gpu_buffer::kind which)
    : memory_(rocr, gpu, buffer_size, which)
{
}

void *test_buffer::message() const
{
    return memory_.data() + margin;
}

void test_buffer::fill(unsigned seed) const
{
    memory_.write(noise(seed).data());
}

void test_buffer::verify(unsigned sent, unsigned own) const
{
    bytes expected = noise(own);
    std::copy_n(noise(sent).begin() + margin, message_size,
                expected.begin() + margin);
    bytes arrived(buffer_size);
    memory_.read(arrived.data());
    if (arrived != expected) {
        const auto wrong =
            std::mismatch(arrived.begin(), arrived.end(), expected.begin());
        const ptrdiff_t offset =
            wrong.first - arrived.begin() - ptrdiff_t{margin};
        throw std::runtime_error("wrong data at offset " +
                                 std::to_string(offset));
    }
}

} // namespace rocm_dmabuf::info
