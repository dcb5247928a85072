// SPDX-License-Identifier: BSD-3-Clause
// KFD numbers the CPU nodes first, then one node for each GPU agent.
#include "config.h"

#include "sim/launcher/machine_files.h"

#include "sim/machine/pci.h"
#include "sim/machine/system.h"

#include <unistd.h>

#include <algorithm>

namespace rocm_dmabuf::sim {
namespace {

using properties = std::vector<std::pair<const char *, uint64_t>>;

enum heap_type { system_heap, public_vram_heap, private_vram_heap };

struct link_kind {
    uint64_t type;
    uint64_t weight;
    uint64_t megabytes_per_second;
};
constexpr link_kind cpu_to_cpu{5, 32, 32000};
constexpr link_kind pcie_to_cpu{2, 20, 32000};
constexpr link_kind pcie_to_gpu{2, 40, 32000};
constexpr link_kind xgmi_to_gpu{11, 15, 50000};

class topology_writer {
public:
    topology_writer(const file_tree &tree, const description &hardware)
        : tree_(tree), hardware_(hardware)
    {
    }

    void write() const
    {
        const std::string kfd = "/sys/devices/virtual/kfd/kfd";
        tree_.link("/sys/class/kfd/kfd", kfd);
        tree_.attribute(kfd + "/topology/generation_id", "1");
        write_properties(kfd + "/topology/system_properties",
                         {{"platform_id", 0}});
        for (int node = 0; node < node_count(); ++node) {
            write_node(kfd + "/topology/nodes/" + std::to_string(node), node);
        }
    }

private:
    int node_count() const { return hardware_.cpus + hardware_.gpu_agents(); }
    bool is_cpu(int node) const { return node < hardware_.cpus; }
    int agent_of(int node) const { return node - hardware_.cpus; }
    int gpu_of(int node) const { return hardware_.gpu_of(agent_of(node)); }

    void write_properties(const std::string &path, const properties &all) const
    {
        std::string text;
        for (const auto &[key, value] : all) {
            text += key + (' ' + std::to_string(value)) + '\n';
        }
        tree_.file(path, text);
    }

    const link_kind *link_between(int from, int to) const
    {
        if (from == to) {
            return nullptr;
        }
        if (is_cpu(to)) {
            return is_cpu(from) ? &cpu_to_cpu : &pcie_to_cpu;
        }
        if (is_cpu(from)) {
            // ROCr takes this link to mean that the CPU can reach VRAM.
            return hardware_.bar == bar_size::small ? nullptr : &pcie_to_cpu;
        }
        if (hardware_.xgmi || gpu_of(from) == gpu_of(to)) {
            return &xgmi_to_gpu;
        }
        return hardware_.peer_access(agent_of(from), agent_of(to))
                   ? &pcie_to_gpu
                   : nullptr;
    }

    uint64_t write_links(const std::string &directory, int node) const
    {
        uint64_t count = 0;
        for (int other = 0; other < node_count(); ++other) {
            if (const link_kind *link = link_between(node, other);
                link != nullptr) {
                write_properties(directory + "/io_links/" +
                                     std::to_string(count++) + "/properties",
                                 {{"type", link->type},
                                  {"node_from", node},
                                  {"node_to", other},
                                  {"weight", link->weight},
                                  {"max_bandwidth", link->megabytes_per_second},
                                  {"flags", 1}});
            }
        }
        return count;
    }

    // HIP asks for their sizes, and a ROCr with assertions insists on one.
    uint64_t write_gpu_caches(const std::string &directory) const
    {
        constexpr uint64_t gpu_data_cache = 1 << 0 | 1 << 3;
        uint64_t count = 0;
        for (const uint64_t kilobytes : {16, 8192}) {
            write_properties(directory + "/caches/" + std::to_string(count) +
                                 "/properties",
                             {{"level", count + 1},
                              {"size", kilobytes},
                              {"cache_line_size", 128},
                              {"type", gpu_data_cache}});
            ++count;
        }
        return count;
    }

    uint64_t hive_id(int node) const
    {
        if (hardware_.xgmi) {
            return 1;
        }
        return hardware_.partitions > 1 ? gpu_of(node) + 1 : 0;
    }

    properties gpu_properties(int node) const
    {
        constexpr uint64_t doorbell_type_2 = 2 << 12;
        constexpr uint64_t svm_api = 1 << 27;
        constexpr uint64_t debug_firmware = 1 << 29;
        constexpr uint64_t first_unique_id = 0x5100;
        constexpr uint64_t simds_per_unit = 4;
        const int agent = agent_of(node);
        const pci_address address =
            gpu_address(gpu_of(node), agent % hardware_.partitions);
        return {{"simd_count", compute_units * simds_per_unit},
                {"simd_per_cu", simds_per_unit},
                {"cu_per_simd_array", compute_units},
                {"array_count", 1},
                {"simd_arrays_per_engine", 1},
                {"max_waves_per_simd", 8},
                {"max_slots_scratch_cu", 32},
                {"wave_front_size", 64},
                {"lds_size_in_kb", 64},
                {"gfx_target_version", hardware_.gfx_version},
                {"vendor_id", amd_vendor_id},
                {"device_id", gpu_device_id(hardware_)},
                {"location_id", address.location_id()},
                {"domain", 0},
                {"unique_id", first_unique_id + agent + 1},
                {"drm_render_minor", first_render_minor + agent},
                {"hive_id", hive_id(node)},
                {"num_sdma_engines", 2},
                {"num_sdma_xgmi_engines", hive_id(node) != 0 ? 3 : 0},
                {"num_sdma_queues_per_engine", 8},
                {"num_cp_queues", 24},
                {"max_engine_clk_fcompute", 1700},
                {"fw_version", 200},
                {"sdma_fw_version", 20},
                {"capability", doorbell_type_2 | debug_firmware |
                                   (hardware_.svm ? svm_api : 0)}};
    }

    properties cpu_properties() const
    {
        const long cores = sysconf(_SC_NPROCESSORS_ONLN) / hardware_.cpus;
        return {{"cpu_cores_count", std::max(cores, 1L)}};
    }

    properties memory_properties(int node) const
    {
        if (is_cpu(node)) {
            return {{"heap_type", system_heap},
                    {"size_in_bytes", sysconf(_SC_PHYS_PAGES) * page_size}};
        }
        return {{"heap_type", hardware_.bar == bar_size::small
                                  ? private_vram_heap
                                  : public_vram_heap},
                {"size_in_bytes", hardware_.vram_bytes},
                {"width", 4096},
                {"mem_clk_max", 1600}};
    }

    void write_node(const std::string &directory, int node) const
    {
        const uint32_t id =
            is_cpu(node) ? 0 : first_kfd_gpu_id + agent_of(node);
        tree_.attribute(directory + "/gpu_id", std::to_string(id));
        write_properties(directory + "/mem_banks/0/properties",
                         memory_properties(node));
        properties all = is_cpu(node) ? cpu_properties() : gpu_properties(node);
        all.emplace_back("mem_banks_count", 1);
        all.emplace_back("caches_count",
                         is_cpu(node) ? 0 : write_gpu_caches(directory));
        all.emplace_back("io_links_count", write_links(directory, node));
        all.emplace_back("p2p_links_count", 0);
        write_properties(directory + "/properties", all);
    }

    const file_tree &tree_;
    const description &hardware_;
};

} // namespace

void write_kfd_topology(const file_tree &tree, const description &hardware)
{
    topology_writer(tree, hardware).write();
}

} // namespace rocm_dmabuf::sim
