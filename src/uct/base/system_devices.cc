// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/base/system_devices.h"

#include "rocm/runtime/driver.h"
#include "uct/abi/binding.h"

#include <algorithm>

namespace rocm_dmabuf::uct {
namespace {

ucs_sys_device_t register_gpu(const std::string &address)
{
    ucs_sys_device_t id = UCS_SYS_DEVICE_ID_UNKNOWN;
    if (ucx.ucs_topo_find_device_by_bdf_name(address.c_str(), &id) != UCS_OK) {
        return UCS_SYS_DEVICE_ID_UNKNOWN;
    }
    if (ucx.ucs_topo_sys_device_set_class != nullptr) {
        ucx.ucs_topo_sys_device_set_class(id, abi::device_class_acc);
    }
    return id;
}

} // namespace

ucs_sys_device_t system_device_of(const rocm::pci_address &gpu)
{
    return register_gpu(gpu.name());
}

// UCP remembers the distances in a remote key by the peer's number for the
// device. So a GPU must have one number, whichever others a process sees.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_rkey.h#L59
numbered_gpus::numbered_gpus()
{
    if (rocm::has_driver()) {
        positions_ = path::locate_amd_gpus();
    }
    for (const path::pci_position &each : positions_) {
        ids_.push_back(register_gpu(each.address()));
    }
}

const path::pci_position *numbered_gpus::find(ucs_sys_device_t id) const
{
    const auto found = std::find(ids_.begin(), ids_.end(), id);
    return id != UCS_SYS_DEVICE_ID_UNKNOWN && found != ids_.end()
               ? &positions_[found - ids_.begin()]
               : nullptr;
}

system_devices::system_devices(const rocm::runtime &rocm) : rocm_(rocm)
{
    for (const rocm::gpu &each : rocm.gpus) {
        ids_.push_back(register_gpu(each.pci.name()));
        if (ids_.back() != UCS_SYS_DEVICE_ID_UNKNOWN) {
            // A name of equal priority does not replace the first partition's.
            constexpr unsigned name_priority = 10;
            ucx.ucs_topo_sys_device_set_name(
                ids_.back(), ("GPU" + std::to_string(each.index)).c_str(),
                name_priority);
        }
    }
}

const rocm::gpu *system_devices::gpu_of(ucs_sys_device_t id,
                                        const rocm::gpu *preferred) const
{
    if (id == UCS_SYS_DEVICE_ID_UNKNOWN || id == id_of(preferred)) {
        return preferred;
    }
    for (const rocm::gpu &each : rocm_.gpus) {
        if (id_of(&each) == id) {
            return &each;
        }
    }
    throw error(error_kind::no_device, "system device " + std::to_string(id) +
                                           " is not a visible AMD GPU");
}

std::string pci_address_of(ucs_sys_device_t id)
{
    std::array<char, UCS_SYS_BDF_NAME_MAX> text{};
    return ucx.ucs_topo_sys_device_bdf_name(id, text.data(), text.size());
}

} // namespace rocm_dmabuf::uct
