// SPDX-License-Identifier: BSD-3-Clause
// The machine's buffer objects. Each is a sparse file, so that holding one
// takes no descriptor.
//
// Every reference is an open file with a shared flock() on it. Linux keeps that
// lock until the last descriptor and the last mapping of the open file are
// gone, wherever they were passed and however their process ended. So a buffer
// is unreferenced exactly when an exclusive lock can be had.
#pragma once

#include "sim/machine/machine.h"
#include "util/unique_fd.h"

#include <optional>
#include <vector>

struct amdgpu_bo_metadata;

namespace rocm_dmabuf::sim {

struct buffer_usage {
    uint64_t buffers = 0;
    uint64_t vram_bytes = 0;
};

/// Functions that return an int return 0 or an errno value.
class buffer_store {
public:
    explicit buffer_store(const machine &owner) : machine_(owner) {}

    /// Makes a buffer and its first reference, and fills in the key's id.
    int create(buffer_key &key, uint64_t size, unique_fd &file) const;
    /// Makes one more reference.
    int open(const buffer_key &key, unique_fd &file) const;
    /// EBADF for a closed descriptor, EINVAL for one that is no buffer.
    int identify(int fd, buffer_key &key) const;

    /// What drivers in user space keep with a buffer, for all processes.
    int read_metadata(const buffer_key &key, amdgpu_bo_metadata &data) const;
    int write_metadata(const buffer_key &key,
                       const amdgpu_bo_metadata &data) const;

    /// Deletes those of the buffers that are unreferenced.
    int collect(const std::vector<buffer_key> &keys) const;
    /// Deletes every unreferenced buffer, and measures the others.
    int collect_all(buffer_usage &usage) const;

private:
    std::string path(const buffer_key &key) const;
    std::string metadata_path(const buffer_key &key) const;
    std::atomic<uint64_t> &usage_of(const buffer_key &key) const;
    bool reserve(const buffer_key &key, uint64_t size) const;
    int create_empty(buffer_key &key, unique_fd &file) const;
    int collect_one(const buffer_key &key, buffer_usage &usage) const;

    const machine &machine_;
};

} // namespace rocm_dmabuf::sim
