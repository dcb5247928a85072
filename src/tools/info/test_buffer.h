// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "rocm/runtime/handles.h"

#include <vector>

namespace rocm_dmabuf::info {

/// Far above where UCP starts to prefer zero-copy, and not a whole page.
inline constexpr size_t message_size = (1 << 20) + 1000;

/// VRAM for one message, which ROCr alone fills and reads. Calls through dlsym
/// can escape the plugin's hooks, so make it before UCP starts, and keep it
/// until UCP has ended.
class test_buffer {
public:
    enum kind {
        pool,
        /// The message starts in one VMM handle and ends in the next. These
        /// last as long as the process.
        two_handles
    };

    test_buffer(const rocm::runtime &rocr, const rocm::gpu &gpu,
                kind which = pool);

    void *message() const;

    /// Writes bytes that depend on `seed`, in the message and around it.
    void fill(unsigned seed) const;

    /// Throws unless the message is as `fill(sent)` makes it, and what is
    /// around it as `fill(own)` does.
    void verify(unsigned sent, unsigned own) const;

private:
    using bytes = std::vector<unsigned char>;

    char *map_two_handles() const;
    void copy(bytes &data, bool to_gpu) const;

    const rocm::runtime &rocr_;
    const rocm::gpu &gpu_;
    rocm::pool_buffer pooled_;
    char *start_;
};

} // namespace rocm_dmabuf::info
