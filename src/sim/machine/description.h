// The hardware and kernel that the launcher was asked for.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace rocm_dmabuf::sim {

constexpr int max_cpus = 128;
constexpr int max_gpus = 32;
constexpr int max_partitions = 8;
constexpr int max_nics = 32;
/// ROCr opens no render node beyond this many.
constexpr int max_gpu_agents = 128;
constexpr int first_render_minor = 128;
constexpr uint32_t first_kfd_gpu_id = 1000;
constexpr uint32_t compute_units = 8;

enum class bar_size {
    small, ///< VRAM is reported as private, and CPU access faults.
    large, ///< VRAM is reported as public, and the CPU can touch it.
    guard, ///< VRAM is reported as public, but CPU access faults.
};

enum class runtime_model { none, rocm7, rocm7_patched };

struct nic_description {
    bool dmabuf = true;
    bool peermem = false;
};

/// Lives in shared memory, so it holds no pointers.
struct description {
    static constexpr size_t max_release = 64;
    static constexpr size_t max_directory = 1024;
    static constexpr size_t max_fault_text = 8192;

    int cpus = 1;
    int gpus = 2;
    int partitions = 1;
    uint64_t vram_bytes = uint64_t{16} << 30;
    bar_size bar = bar_size::large;
    bool xgmi = true;
    uint32_t gfx_version = 90010;
    bool svm = false;
    bool dkms = false;
    uint32_t kfd_minor_version = 16;

    int nic_count = 1;
    std::array<nic_description, max_nics> nics{};
    uint64_t nic_max_mr = UINT64_MAX;

    runtime_model model = runtime_model::none;
    bool late_completion = false;
    uint64_t completion_seed = 1;
    bool trace_calls = false;

    std::array<char, max_release + 1> kernel_release{};
    /// The directory of --root, or empty.
    std::array<char, max_directory + 1> evidence_root{};
    /// One fault specification a line.
    std::array<char, max_fault_text + 1> faults{};

    int gpu_agents() const { return gpus * partitions; }
    int gpu_of(int agent) const { return agent / partitions; }

    /// Whether one GPU agent can map the other's VRAM.
    bool peer_access(int agent, int other) const
    {
        return gpu_of(agent) == gpu_of(other) || xgmi || bar != bar_size::small;
    }
};

} // namespace rocm_dmabuf::sim
