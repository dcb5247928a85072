// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace rocm_dmabuf::path {

/// Bytes of GPU buffers, by where they lie.
struct memory_use {
    int64_t vram = 0;
    int64_t host = 0;
};

// Each reading is nothing if a file is absent, empty or not understood. `root`
// is put before every file name.

/// This process's buffers on all GPUs, from its render nodes' fdinfo.
class process_memory {
public:
    /// Finds the render nodes that are open now.
    explicit process_memory(const std::string &root);

    std::optional<memory_use> read() const;

private:
    std::vector<std::string> files_;
};

/// All processes' buffers on one GPU, from sysfs.
std::optional<memory_use> read_gpu_memory(const std::string &root,
                                          const std::string &pci_address);

} // namespace rocm_dmabuf::path
