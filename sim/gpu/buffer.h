// SPDX-License-Identifier: BSD-3-Clause
// A process's reference to a buffer object.
#pragma once

#include "sim/machine/buffer_store.h"

#include <memory>

namespace rocm_dmabuf::sim {

class buffer;
using buffer_ref = std::shared_ptr<buffer>;

/// A process has one of these for each buffer object that it uses. Functions
/// that return an int return 0 or an errno value.
class buffer {
public:
    static int create(int agent, uint32_t flags, uint64_t size,
                      buffer_ref &result);
    static int from_dmabuf(int fd, buffer_ref &result);
    /// ENOENT if the buffer has no reference left anywhere.
    static int from_key(const buffer_key &key, buffer_ref &result);
    /// The same, for a buffer that is known to have one.
    static int share(const buffer_key &key, buffer_ref &result);
    /// The application's own pages, which cannot be shared.
    static buffer_ref from_user_pages(int agent, uint32_t flags, char *pages,
                                      uint64_t size);

    /// Whether a device's view of some buffer starts at the address.
    static bool is_device_view(uintptr_t address);

    buffer(const buffer &) = delete;
    ~buffer();

    const buffer_key &key() const { return key_; }
    int agent() const { return key_.agent; }
    bool vram() const { return key_.vram(); }
    bool user_pages() const { return !view_.valid(); }
    bool created_here() const { return created_here_; }
    uint64_t size() const { return size_; }
    /// Where the devices see it. This is unrelated to any GPU address.
    char *data() const { return data_; }

    /// Whether KFD maps it for that GPU agent.
    bool reachable_from(int other) const;

    int export_dmabuf(unique_fd &result) const;
    /// Replaces pages that the caller has mapped. With a small BAR, the CPU
    /// then faults on them.
    int map_for_cpu(void *address, size_t size, int protection) const;

private:
    buffer(const buffer_key &key, char *data, uint64_t size);
    static int adopt(const buffer_key &key, const unique_fd &file,
                     buffer_ref &result);

    buffer_key key_;
    char *data_;
    uint64_t size_;
    mapping view_;
    unsigned fork_depth_;
    bool created_here_ = false;
};

} // namespace rocm_dmabuf::sim
