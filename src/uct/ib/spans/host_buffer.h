// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "uct/abi/declarations.h"

namespace rocm_dmabuf::uct::spans {

/// Zeroed host pages that an RDMA domain has registered.
class host_buffer {
public:
    host_buffer(abi::md *domain, const abi::md_ops &ops, size_t size);
    host_buffer(const host_buffer &) = delete;
    ~host_buffer();

    void *data() const { return data_; }
    uct_mem_h memh() const { return memh_; }

private:
    abi::md *const domain_;
    const abi::md_ops &ops_;
    const size_t size_;
    void *const data_;
    uct_mem_h memh_ = nullptr;
};

} // namespace rocm_dmabuf::uct::spans
