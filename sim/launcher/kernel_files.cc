// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "sim/launcher/machine_files.h"

#include "sim/machine/parse.h"

#include <algorithm>

namespace rocm_dmabuf::sim {
namespace {

/// How a kernel's files show move notification.
enum class moves {
    missing,   ///< Too old to have it.
    option,    ///< CONFIG_DMABUF_MOVE_NOTIFY decides.
    always_on, ///< The option is gone and the function renamed.
};

moves moves_of(const description &hardware)
{
    const version release = parse_version(hardware.kernel_release.data());
    if (hardware.kernel.move_notify) {
        return release >= version{7, 1} ? moves::always_on : moves::option;
    }
    return release < version{5, 7} ? moves::missing : moves::option;
}

std::string config_line(const std::string &option, bool set)
{
    return set ? option + "=y\n" : "# " + option + " is not set\n";
}

bool has_peermem(const description &hardware)
{
    const auto *first = hardware.nics.data();
    return std::any_of(first, first + std::max(hardware.nic_count, 1),
                       [](const nic_description &nic) { return nic.peermem; });
}

std::string kernel_config(const description &hardware,
                          const std::string &release)
{
    std::string text = "#\n"
                       "# Automatically generated file; DO NOT EDIT.\n"
                       "# Linux/x86 " +
                       release +
                       " Kernel Configuration\n"
                       "#\n"
                       "CONFIG_64BIT=y\n"
                       "CONFIG_ZONE_DEVICE=y\n"
                       "CONFIG_PCI=y\n";
    text += config_line("CONFIG_PCI_P2PDMA", hardware.kernel.p2pdma);
    text += "CONFIG_DMA_SHARED_BUFFER=y\n"
            "CONFIG_DRM_AMDGPU=m\n"
            "CONFIG_HSA_AMD=y\n"
            "CONFIG_INFINIBAND=m\n"
            "CONFIG_INFINIBAND_USER_MEM=y\n"
            "CONFIG_INFINIBAND_ON_DEMAND_PAGING=y\n";
    if (moves_of(hardware) == moves::option) {
        text += config_line("CONFIG_DMABUF_MOVE_NOTIFY",
                            hardware.kernel.move_notify);
    }
    return text + "CONFIG_KALLSYMS=y\n";
}

std::string kernel_symbols(const description &hardware)
{
    std::vector<const char *> symbols = {"_stext", "dma_buf_export",
                                         "dma_buf_attach"};
    if (moves_of(hardware) != moves::missing) {
        // Present whatever the configuration, which misleads a loose search.
        symbols.push_back("dma_pci_p2pdma_supported");
        symbols.push_back(moves_of(hardware) == moves::option
                              ? "dma_buf_move_notify"
                              : "dma_buf_invalidate_mappings");
        symbols.push_back("ib_umem_dmabuf_get\t[ib_uverbs]");
    }
    if (hardware.kernel.p2pdma) {
        symbols.push_back("pci_p2pdma_add_resource");
        symbols.push_back("pci_p2pdma_distance_many");
    }
    if (has_peermem(hardware)) {
        symbols.push_back("ib_register_peer_memory_client\t[ib_uverbs]");
    }
    std::string text;
    for (const char *symbol : symbols) {
        text += std::string("0000000000000000 T ") + symbol + '\n';
    }
    return text;
}

} // namespace

void write_kernel_files(const file_tree &tree, const options &given)
{
    const description &hardware = given.hardware;
    const std::string release = hardware.kernel_release.data();
    tree.attribute("/proc/sys/kernel/osrelease", release);
    tree.attribute("/proc/version", "Linux version " + release);
    tree.directory("/boot");
    tree.directory("/usr/src");
    if (given.has_kernel_files) {
        tree.file("/boot/config-" + release, kernel_config(hardware, release));
        tree.file("/proc/kallsyms", kernel_symbols(hardware));
    }
    if (hardware.gpus == 0) {
        return;
    }
    tree.attribute("/sys/module/amdgpu/initstate", "live");
    if (hardware.dkms) {
        tree.attribute("/sys/module/amdgpu/version", given.amdgpu_version);
    }
    if (has_peermem(hardware) && !given.peermem_sysfs.empty()) {
        tree.attribute(given.peermem_sysfs + "/memory_peers/amdkfd/version",
                       "1.0");
    }
}

} // namespace rocm_dmabuf::sim
