// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// GPU memory from the real HIP runtime, which is loaded on first use. The job
// is skipped if there is none.

#include "support/memory.h"

#include <vector>

namespace rocm_dmabuf::test {

/// Makes that GPU current, counting round them, and returns its number.
int use_hip_device(int index);

/// hipMemcpy, between any two kinds of memory.
void hip_copy(void *to, const void *from, size_t length);

/// From hipMalloc, hipMallocAsync on the default stream, hipMallocManaged or
/// hipHostMalloc.
class hip_memory : public memory {
public:
    enum allocator { plain, stream_ordered, managed, pinned };

    hip_memory(size_t size, int gpu, allocator source = plain);
    ~hip_memory() override;

    static bool is_on_host(allocator source)
    {
        return source == managed || source == pinned;
    }

private:
    allocator source_;
};

/// Reserved addresses that hipMemCreate backs from the start, piece by piece.
/// size() is the part that is backed.
class hip_reservation : public memory {
public:
    hip_reservation(size_t capacity, int gpu);
    ~hip_reservation() override;

    void grow(size_t length);
    /// Gives back the newest piece.
    void shrink();

private:
    size_t capacity_;
    std::vector<std::pair<void *, size_t>> pieces_;
};

} // namespace rocm_dmabuf::test
