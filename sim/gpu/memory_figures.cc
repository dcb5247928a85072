// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/gpu/memory_figures.h"

#include "sim/gpu/engines.h"
#include "sim/gpu/hold.h"
#include "sim/gpu/nodes.h"
#include "sim/gpu/render_node.h"
#include "sim/machine/parse.h"
#include "sim/machine/pci.h"

#include <sys/stat.h>

#include <climits>
#include <set>

namespace rocm_dmabuf::sim {
namespace {

struct figures {
    uint64_t vram = 0;
    uint64_t gtt = 0;
    uint64_t evicted = 0;
};

/// amdgpu_vm_get_memory(): the buffers in one client's page tables.
figures mapped_for(int fd, int agent)
{
    const std::vector<buffer_ref> own = mapped_by_client(fd);
    std::set<buffer_ref> mapped(own.begin(), own.end());
    if (belongs_to_kfd(fd, agent)) {
        const engines::pause paused;
        for (const auto &[end, entry] : paused.table(agent).entries()) {
            mapped.insert(entry.memory);
        }
    }
    figures sum;
    for (const buffer_ref &memory : mapped) {
        const bool evicted = is_evicted(*memory);
        const bool in_vram = memory->vram() && !evicted && !hardware().apu;
        (in_vram ? sum.vram : sum.gtt) += memory->size();
        sum.evicted += evicted ? memory->size() : 0;
    }
    return sum;
}

/// drm_show_fdinfo() and amdgpu_show_fdinfo().
std::string describe_client(int fd, int agent)
{
    const auto kibibytes = [](uint64_t bytes) {
        return std::to_string(bytes >> 10) + " KiB\n";
    };
    const figures own = mapped_for(fd, agent);
    return "pos:\t0\ndrm-driver:\tamdgpu\ndrm-client-id:\t" +
           std::to_string(drm_client_of(fd)) + "\ndrm-pdev:\t" +
           gpu_address(hardware().gpu_of(agent), 0).name() +
           "\ndrm-memory-vram:\t" + kibibytes(own.vram) + "drm-memory-gtt: \t" +
           kibibytes(own.gtt) + "amd-evicted-vram:\t" + kibibytes(own.evicted);
}

/// amdgpu_mem_info_vram_used_show() and its twin: all processes together.
figures used_on(int gpu)
{
    buffer_usage usage;
    buffer_store(this_machine()).collect_all(usage);
    const shared_state &state = this_machine().state();
    figures sum;
    for (int agent = 0; agent < hardware().gpu_agents(); ++agent) {
        if (hardware().gpu_of(agent) != gpu) {
            continue;
        }
        const uint64_t allocated = state.vram_used[agent];
        const uint64_t in_host =
            hardware().apu ? allocated
                           : placement(this_machine()).totals(agent).evicted;
        sum.vram += allocated - in_host;
        sum.gtt += state.gtt_used[agent] + in_host;
    }
    return sum;
}

/// Many paths lead to a GPU's folder, and --root may replace its files.
std::optional<int> gpu_with_file(const char *real, std::string_view file)
{
    struct stat wanted {};
    for (int gpu = 0; stat(real, &wanted) == 0 && gpu < hardware().gpus;
         ++gpu) {
        const std::string own = this_machine().file_tree() +
                                gpu_directory(gpu, 0) + '/' + std::string(file);
        struct stat status {};
        if (stat(own.c_str(), &status) == 0 && status.st_dev == wanted.st_dev &&
            status.st_ino == wanted.st_ino) {
            return gpu;
        }
    }
    return std::nullopt;
}

} // namespace

std::optional<std::string> memory_figures(std::string_view name,
                                          const char *real)
{
    const std::string_view file = name.substr(name.rfind('/') + 1);
    if (starts_with(name, "/proc/self/fdinfo/") && hardware().kernel.fdinfo) {
        const int fd =
            std::min<uint64_t>(parse_number(file).value_or(INT_MAX), INT_MAX);
        const auto agent = render_node_agent(fd);
        return agent.has_value() ? std::optional(describe_client(fd, *agent))
                                 : std::nullopt;
    }
    const bool vram = file == "mem_info_vram_used";
    const auto gpu = vram || file == "mem_info_gtt_used"
                         ? gpu_with_file(real, file)
                         : std::nullopt;
    if (!gpu.has_value()) {
        return std::nullopt;
    }
    const figures used = used_on(*gpu);
    return std::to_string(vram ? used.vram : used.gtt) + '\n';
}

} // namespace rocm_dmabuf::sim
