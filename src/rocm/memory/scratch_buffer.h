// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/unique_fd.h"

#include <cstdint>
#include <string>

namespace rocm_dmabuf::rocm {

/// VRAM for a trial. It comes from a render node that is opened for it alone,
/// so it needs no ROCr, that node's fdinfo shows nothing else, and KFD's limit
/// on the VRAM that jobs may take does not apply.
class scratch_buffer {
public:
    /// Throws on failure.
    scratch_buffer(const std::string &render_node, size_t size);
    scratch_buffer(const scratch_buffer &) = delete;
    ~scratch_buffer();

    int dmabuf() const { return dmabuf_.get(); }
    int node() const { return node_.get(); }

private:
    explicit scratch_buffer(unique_fd node) : node_(std::move(node)) {}

    const unique_fd node_;
    uint32_t handle_ = 0;
    unique_fd dmabuf_;
};

} // namespace rocm_dmabuf::rocm
