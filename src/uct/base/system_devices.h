// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "path/pci.h"
#include "rocm/runtime/runtime.h"

#include <ucs/sys/topo/base/topo.h>

namespace rocm_dmabuf::uct {

/// Enters the GPU in UCX's table, if it is not there yet.
ucs_sys_device_t system_device_of(const rocm::pci_address &gpu);

/// The node's GPUs in UCX's table, with those that are hidden from this
/// process.
class numbered_gpus {
public:
    numbered_gpus();

    const std::vector<path::pci_position> &positions() const
    {
        return positions_;
    }
    /// Null unless that is one of them.
    const path::pci_position *find(ucs_sys_device_t id) const;

private:
    std::vector<path::pci_position> positions_;
    std::vector<ucs_sys_device_t> ids_;
};

/// The visible GPUs in UCX's table of system devices.
class system_devices {
public:
    explicit system_devices(const rocm::runtime &rocm);

    ucs_sys_device_t id_of(const rocm::gpu *device) const
    {
        return device != nullptr ? ids_[device->index]
                                 : UCS_SYS_DEVICE_ID_UNKNOWN;
    }

    /// `preferred` for an unknown device; throws if it is not a GPU.
    const rocm::gpu *gpu_of(ucs_sys_device_t id,
                            const rocm::gpu *preferred) const;

private:
    const rocm::runtime &rocm_;
    std::vector<ucs_sys_device_t> ids_;
};

/// As in "0000:81:00.0", or else text that is no address.
std::string pci_address_of(ucs_sys_device_t id);

} // namespace rocm_dmabuf::uct
