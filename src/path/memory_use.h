// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace rocm_dmabuf::path {

/// Bytes of GPU buffers, by where they lie.
struct memory_use {
    int64_t vram = 0;
    int64_t host = 0;
};

// Each reading is nothing if a file is absent, empty or not understood. `root`
// is put before every file name.

/// The buffers of one opening of a render node, from its fdinfo.
std::optional<memory_use> read_client_memory(const std::string &root,
                                             int render_node);

/// All processes' buffers on one GPU, from sysfs.
std::optional<memory_use> read_gpu_memory(const std::string &root,
                                          const std::string &pci_address);

} // namespace rocm_dmabuf::path
