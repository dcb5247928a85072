// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What a rank can observe of the simulator, the plugin and itself.

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace rocm_dmabuf::test {

/// The simulator's counters. Each skips the job on hardware.
uint64_t machine_counter(const std::string &name);
uint64_t process_counter(const std::string &name);

/// Each skips the job on hardware.
void inject_fault(const std::string &spec);
void clear_faults();
void hold_engines(bool hold);

/// The plugin's counters, through UCX's VFS. Needs the domain to be open.
uint64_t plugin_counter(const std::string &name);

/// In all of the machine's GPUs. On hardware it is the kernel's figure.
uint64_t vram_in_use();

/// Private memory in RAM: the heap, and mappings that malloc knows nothing of.
size_t resident_bytes();
/// What has come in and gone out through this process's open TCP sockets.
/// It falls when one of them closes.
int64_t tcp_bytes();
size_t open_descriptors();
void limit_descriptors(size_t most);

/// Waits, for a generous time, for something that happens in the background.
bool eventually(const std::function<bool()> &condition);

enum class route {
    dmabuf,
    peermem,
    staging,
    ipc,
    host,
    dmabuf_at_sender, ///< as an eager message, into a receive buffer
};

void PrintTo(route value, std::ostream *stream);

/// Tells which way payload has gone since it was made. Every rank that takes
/// part has one.
class route_meter {
public:
    route_meter();

    /// For `length` bytes from GPU to GPU, or from host to host. Of those that
    /// a NIC reads, so many may be `copied` into place.
    testing::AssertionResult shows(route expected, size_t length,
                                   size_t copied = 0) const;
    uint64_t ipc_bytes() const;

private:
    bool devices_show(route expected, size_t length, size_t copied,
                      std::ostream &figures) const;

    uint64_t staged_;
    uint64_t ipc_;
    // Only the simulator counts these.
    uint64_t dmabuf_ = 0;
    uint64_t peermem_ = 0;
    uint64_t engine_ = 0;
    std::optional<uint64_t> transport_;
};

} // namespace rocm_dmabuf::test
