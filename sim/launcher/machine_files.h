// SPDX-License-Identifier: BSD-3-Clause
// The contents of the simulated /sys, /dev, /proc and /boot.
#pragma once

#include "sim/launcher/file_tree.h"
#include "sim/launcher/options.h"

namespace rocm_dmabuf::sim {

constexpr uint32_t amd_vendor_id = 0x1002;

uint32_t gpu_device_id(const description &hardware);

/// The GPUs and NICs on the PCI bus, with their classes and device nodes.
void write_devices(const file_tree &tree, const options &given);

/// The agents and links that ROCr reads.
void write_kfd_topology(const file_tree &tree, const description &hardware);

/// The kernel's release, configuration, symbols and modules.
void write_kernel_files(const file_tree &tree, const options &given);

} // namespace rocm_dmabuf::sim
