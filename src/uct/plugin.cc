// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/plugin.h"

#include "rocm/exit_guard.h"
#include "uct/abi/layout.h"
#include "uct/patches/patches.h"
#include "uct/status.h"
#include "util/fork.h"

namespace rocm_dmabuf::uct {
namespace {

plugin *instance;

ucs_sys_device_t register_device(const rocm::gpu &device)
{
    const ucs_sys_bus_id_t bus{static_cast<uint16_t>(device.pci.domain),
                               device.pci.bus, device.pci.device,
                               device.pci.function};
    ucs_sys_device_t id = UCS_SYS_DEVICE_ID_UNKNOWN;
    if (ucx.ucs_topo_find_device_by_bus_id(&bus, &id) != UCS_OK) {
        return UCS_SYS_DEVICE_ID_UNKNOWN;
    }
    // A name of equal priority does not replace the first partition's.
    constexpr unsigned name_priority = 10;
    ucx.ucs_topo_sys_device_set_name(
        id, ("GPU" + std::to_string(device.index)).c_str(), name_priority);
    return id;
}

template <ucs_log_level_t Level>
void log_line(const std::string &line)
{
    PLUGIN_LOG(Level, "%s", line.c_str());
}

nic::services nic_services()
{
    const auto evict = [](const rocm::allocation &buffer) {
        ucx.ucm_vm_munmap(rocm::pointer_to(buffer.base), buffer.size);
    };
    return {log_line<UCS_LOG_LEVEL_INFO>, log_line<UCS_LOG_LEVEL_WARN>, evict,
            abi::ucx_layout.mem_attr_has_flags};
}

} // namespace

plugin::plugin(const module_settings &settings)
    : runtime(settings.rocr_library), memory(runtime),
      held(memory, registrations), nics(runtime, nic_services()),
      importer(runtime, links)
{
    sys_devices_.reserve(runtime.gpus.size());
    for (const rocm::gpu &each : runtime.gpus) {
        sys_devices_.push_back(register_device(each));
    }
}

void plugin::attach(const module_settings &settings)
{
    watch_forks();
    rocm::watch_exit();
    patches::hook_rocr(runtime.hsa, memory, settings.hooks);
    patches::raise_memory_events(memory);
    patches::supersede_component("rocm_cpy");
    if (can_share()) {
        patches::supersede_component("rocm_ipc");
    }
    patches::route_nic_domains();
}

plugin *plugin::activate(const module_settings &settings)
{
    static const bool active = [&] {
        try {
            instance = new plugin(settings);
            instance->attach(settings);
            return true;
        } catch (const error &failure) {
            // Many programs on a GPU node rightly have no ROCm or no GPU.
            const bool expected = failure.kind() == error_kind::no_device &&
                                  settings.rocr_library.empty();
            report("disabled", failure,
                   expected ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN);
            return false;
        }
    }();
    return active && !in_forked_child ? instance : nullptr;
}

plugin &plugin::get()
{
    return *instance;
}

const rocm::gpu &plugin::gpu_of(ucs_sys_device_t device) const
{
    const rocm::gpu &preferred = runtime.default_gpu();
    if (device == UCS_SYS_DEVICE_ID_UNKNOWN ||
        device == sys_device(&preferred)) {
        return preferred;
    }
    for (const rocm::gpu &candidate : runtime.gpus) {
        if (sys_device(&candidate) == device) {
            return candidate;
        }
    }
    throw error(error_kind::no_device, "system device " +
                                           std::to_string(device) +
                                           " is not a visible AMD GPU");
}

} // namespace rocm_dmabuf::uct
