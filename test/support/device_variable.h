// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/memory.h"

namespace rocm_dmabuf::test {

/// A __device__ array, in a code object that is loaded while this lives.
class device_variable : public memory {
public:
    explicit device_variable(size_t size, int gpu = 0);
    ~device_variable() override;

private:
    std::string image_;
    hsa_code_object_reader_t reader_{};
    hsa_executable_t program_{};
};

} // namespace rocm_dmabuf::test
