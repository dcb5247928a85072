// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "util/hsa_api_trace.h"

#include <string>

namespace rocm_dmabuf::test {

/// A tool that was given ROCr's tables when ROCr started, and kept a copy, as
/// rocprofiler-sdk does. Make it before UCX starts.
class profiler {
public:
    profiler();

    /// Puts every slot back, as it does when a second tool arrives.
    void restore_tables() const;
    AmdExtTable &amd_table() const { return *amd_; }

private:
    CoreApiTable *const core_;
    AmdExtTable *const amd_;
    const std::string core_copy_;
    const std::string amd_copy_;
};

} // namespace rocm_dmabuf::test
