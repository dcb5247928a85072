// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <hsa/hsa.h>

#include <cstdint>
#include <string>
#include <vector>

namespace rocm_dmabuf::demo {

/// One allocation of VRAM, made as hipMalloc makes it.
class gpu_buffer {
public:
    /// `gpu` wraps around on a machine that has fewer.
    gpu_buffer(unsigned gpu, const std::vector<uint64_t> &contents);
    gpu_buffer(const gpu_buffer &) = delete;
    gpu_buffer &operator=(const gpu_buffer &) = delete;
    ~gpu_buffer();

    char *data() const { return static_cast<char *>(data_); }
    size_t size() const { return size_; }
    const std::string &gpu_name() const { return gpu_name_; }
    std::vector<uint64_t> contents() const;

private:
    void *data_ = nullptr;
    size_t size_;
    std::string gpu_name_;
};

} // namespace rocm_dmabuf::demo
