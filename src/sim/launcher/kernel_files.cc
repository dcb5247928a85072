#include "config.h"

#include "sim/launcher/machine_files.h"

#include <algorithm>

namespace rocm_dmabuf::sim {
namespace {

using moves = kernel_traits::move_notify;

bool has_peermem(const description &hardware)
{
    const auto *first = hardware.nics.data();
    return std::any_of(first, first + std::max(hardware.nic_count, 1),
                       [](const nic_description &nic) { return nic.peermem; });
}

std::string kernel_config(const kernel_traits &kernel,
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
    text += kernel.p2pdma ? "CONFIG_PCI_P2PDMA=y\n"
                          : "# CONFIG_PCI_P2PDMA is not set\n";
    text += "CONFIG_DMA_SHARED_BUFFER=y\n"
            "CONFIG_DRM_AMDGPU=m\n"
            "CONFIG_HSA_AMD=y\n"
            "CONFIG_INFINIBAND=m\n"
            "CONFIG_INFINIBAND_USER_MEM=y\n"
            "CONFIG_INFINIBAND_ON_DEMAND_PAGING=y\n";
    if (kernel.moves == moves::option) {
        text += "CONFIG_DMABUF_MOVE_NOTIFY=y\n";
    }
    return text + "CONFIG_KALLSYMS=y\n";
}

std::string kernel_symbols(const kernel_traits &kernel, bool peermem)
{
    std::vector<const char *> symbols = {"_stext", "dma_buf_export",
                                         "dma_buf_attach"};
    if (kernel.moves != moves::missing) {
        // Present whatever the configuration, which misleads a loose search.
        symbols.push_back("dma_pci_p2pdma_supported");
        symbols.push_back(kernel.moves == moves::option
                              ? "dma_buf_move_notify"
                              : "dma_buf_invalidate_mappings");
        symbols.push_back("ib_umem_dmabuf_get\t[ib_uverbs]");
    }
    if (kernel.p2pdma) {
        symbols.push_back("pci_p2pdma_add_resource");
        symbols.push_back("pci_p2pdma_distance_many");
    }
    if (peermem) {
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
    if (given.kernel.has_files) {
        tree.file("/boot/config-" + release,
                  kernel_config(given.kernel, release));
        tree.file("/proc/kallsyms",
                  kernel_symbols(given.kernel, has_peermem(hardware)));
    }
    if (hardware.gpus == 0) {
        return;
    }
    tree.attribute("/sys/module/amdgpu/initstate", "live");
    if (hardware.dkms) {
        tree.attribute("/sys/module/amdgpu/version", "6.10.5");
    }
    if (has_peermem(hardware) && !given.peermem_sysfs.empty()) {
        tree.attribute(given.peermem_sysfs + "/memory_peers/amdkfd/version",
                       "1.0");
    }
}

} // namespace rocm_dmabuf::sim
