// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <string>

namespace rocm_dmabuf::path {

/// Missing evidence is `unknown`, never `no`.
enum class answer { unknown, yes, no };

/// "unknown", "yes" or "no".
const char *name_of(answer value);

/// An answer, and a clause for people that says where it comes from.
struct finding {
    answer value = answer::unknown;
    std::string detail;
};

struct amdgpu_evidence {
    std::string dkms_version; ///< Empty unless AMD's own build tells it.
    finding pins_in_vram;     ///< It can pin a shared buffer where it is.
    /// KFD takes a pinned buffer off the free VRAM a second time.
    finding dmabuf_counts_twice;
    finding peermem_counts_twice;
};

/// What the kernel's files say of whether a buffer stays in VRAM when a NIC
/// imports it. If it does not, registration still succeeds.
struct kernel_evidence {
    finding p2pdma;      ///< Devices may reach each other's memory.
    finding move_notify; ///< An importer may map a buffer without pinning it.
    amdgpu_evidence amdgpu;
};

struct nic_evidence {
    finding dmabuf; ///< The NIC registers dma-bufs.
    finding pins;   ///< Its driver pins what it imports.
};

/// Everything that the path to one NIC depends on.
struct evidence {
    std::string nic_name;
    bool runtime_exports = false;
    nic_evidence nic;
    kernel_evidence kernel;
    finding peermem; ///< The NIC registers VRAM by its address.
    finding trial;   ///< A buffer that the NIC registered stayed in VRAM.
    bool only_apus = false;  ///< There is no VRAM to leave or to count.
    uint64_t vram_bytes = 0; ///< Of one GPU.
};

/// Whether a call that failed with this errno may well succeed later.
bool is_transient(int error);

/// strerror(), safe to call from any thread.
std::string describe_errno(int error);

} // namespace rocm_dmabuf::path
