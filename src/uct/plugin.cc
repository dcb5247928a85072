#include "config.h"

#include "uct/plugin.h"

#include "rocm/process.h"
#include "uct/patches/patches.h"
#include "uct/status.h"

namespace rocm_dmabuf::uct {
namespace {

plugin *instance;

ucs_sys_device_t register_device(const rocm::gpu &device)
{
    const ucs_sys_bus_id_t bus{static_cast<uint16_t>(device.pci.domain),
                               device.pci.bus, device.pci.device,
                               device.pci.function};
    ucs_sys_device_t id = UCS_SYS_DEVICE_ID_UNKNOWN;
    if (ucs_topo_find_device_by_bus_id(&bus, &id) != UCS_OK) {
        return UCS_SYS_DEVICE_ID_UNKNOWN;
    }
    // A name of equal priority does not replace the first partition's.
    constexpr unsigned name_priority = 10;
    ucs_topo_sys_device_set_name(
        id, ("GPU" + std::to_string(device.index)).c_str(), name_priority);
    return id;
}

} // namespace

plugin::plugin(const module_settings &settings)
    : system(settings.rocr_library), memory(system),
      held(memory, registrations), nics(system), importer(system, links)
{
    sys_devices_.reserve(system.gpus.size());
    for (const rocm::gpu &each : system.gpus) {
        sys_devices_.push_back(register_device(each));
    }
}

void plugin::attach(const module_settings &settings)
{
    rocm::watch_process();
    patches::hook_rocr(system.hsa, memory, settings.hooks);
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
            const bool expected = failure.kind() == fault::no_device &&
                                  settings.rocr_library.empty();
            report_exception("disabled", expected ? UCS_LOG_LEVEL_DIAG
                                                  : UCS_LOG_LEVEL_WARN);
            return false;
        }
    }();
    return active && !rocm::in_forked_child() ? instance : nullptr;
}

plugin &plugin::get()
{
    return *instance;
}

const rocm::gpu &plugin::gpu_of(ucs_sys_device_t device) const
{
    const rocm::gpu &preferred = system.default_gpu();
    if (device == UCS_SYS_DEVICE_ID_UNKNOWN ||
        device == sys_device(&preferred)) {
        return preferred;
    }
    for (const rocm::gpu &candidate : system.gpus) {
        if (sys_device(&candidate) == device) {
            return candidate;
        }
    }
    throw error(fault::no_device, "system device " + std::to_string(device) +
                                      " is not a visible AMD GPU");
}

} // namespace rocm_dmabuf::uct
