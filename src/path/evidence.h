#pragma once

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

/// Whether the kernel leaves a buffer in VRAM when a NIC imports it. If it
/// does not, registration still succeeds, so no trial can tell.
struct kernel_evidence {
    finding p2pdma;       ///< Devices may reach each other's memory.
    finding move_notify;  ///< An importer may map a buffer without pinning it.
    finding pins_in_vram; ///< amdgpu can pin a shared buffer where it is.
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
};

/// Whether a call that failed with this errno may well succeed later.
bool is_transient(int error);

/// strerror(), safe to call from any thread.
std::string describe_errno(int error);

} // namespace rocm_dmabuf::path
