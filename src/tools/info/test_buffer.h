// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tools/common/gpu_buffer.h"

namespace rocm_dmabuf::info {

/// Far above where UCP starts to prefer zero-copy, and not a whole page.
inline constexpr size_t message_size = (1 << 20) + 1000;

/// VRAM for one message, with margins around it.
class test_buffer {
public:
    test_buffer(const rocm::runtime &rocr, const rocm::gpu &gpu,
                tools::gpu_buffer::kind which = tools::gpu_buffer::pool);

    void *message() const;

    /// Writes bytes that depend on `seed`, in the message and around it.
    void fill(unsigned seed) const;

    /// Throws unless the message is as `fill(sent)` makes it, and what is
    /// around it as `fill(own)` does.
    void verify(unsigned sent, unsigned own) const;

private:
    tools::gpu_buffer memory_;
};

} // namespace rocm_dmabuf::info
