// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/plugin.h"

#include "rocm/existing_memory.h"
#include "rocm/exit_guard.h"
#include "uct/abi/layout.h"
#include "uct/patches/patches.h"
#include "uct/status.h"
#include "util/fork.h"

namespace rocm_dmabuf::uct {
namespace {

// Not on the heap: its alignment needs aligned_alloc, which UCM misses when it
// replaces malloc. A failed start would then free it into the wrong heap.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucm/malloc/malloc_hook.c#L733
alignas(plugin) std::array<std::byte, sizeof(plugin)> room;
plugin *instance;
bool rocr_has_no_gpu;

template <ucs_log_level_t Level>
void log_line(const std::string &line)
{
    PLUGIN_LOG(Level, "%s", line.c_str());
}

void warn_of_metrics(const std::exception &failure)
{
    report("UCX_ROCM_DMABUF_METRICS_DIR cannot be used", failure,
           UCS_LOG_LEVEL_WARN);
}

void remove_metrics()
{
    instance->metrics_file.stop();
}

nic::services nic_services()
{
    const auto evict = [](const rocm::allocation &buffer) {
        ucx.ucm_vm_munmap(rocm::pointer_to(buffer.base), buffer.size);
    };
    return {log_line<UCS_LOG_LEVEL_INFO>, log_line<UCS_LOG_LEVEL_WARN>, evict,
            abi::ucx_layout.mem_attr_has_flags};
}

rocm::import_routes::attachment_test trial_through(path::survey &survey)
{
    return [&survey](rocm::render_nodes &nodes, const rocm::gpu &accessor,
                     rocm::gpu_location owner) {
        return survey.stays_for_gpu(
            accessor.pci.name(), rocm::address_at(owner).name(),
            [&](int dmabuf, size_t size) {
                return std::make_shared<rocm::render_mapping>(
                    nodes, rocm::gpu_list{&accessor}, dmabuf, size);
            });
    };
}

} // namespace

plugin::plugin(const module_settings &settings)
    : runtime(settings.rocr_library), devices(runtime), memory(runtime),
      held(memory, registrations), nics(runtime, nic_services()),
      proximity(all_gpus),
      metrics_file(settings.metrics_folder, nics.registered, warn_of_metrics),
      sockets(settings.socket_folder),
      importer(memory, links, trial_through(nics.survey)),
      prefers_nearest_nic(settings.nearest_nic), spans(settings.spans),
      shares(settings.own_ipc && runtime.exports_dmabuf)
{
}

void plugin::attach(const module_settings &settings)
{
    watch_forks();
    rocm::watch_exit();
    if (!settings.metrics_folder.empty()) {
        // If that fails, the file goes as a killed process's does.
        std::atexit(unless_forked<remove_metrics>);
    }
    patches::hook_rocr(runtime.hsa, memory, settings.hooks);
    patches::raise_memory_events(memory);
    guarded(
        "the CPU may find host pages behind VMM memory from before UCX started",
        [&] {
            rocm::hide_host_pages_of_existing_mappings(memory);
            return UCS_OK;
        },
        UCS_LOG_LEVEL_WARN);
    patches::supersede_component("rocm_cpy");
    if (shares) {
        patches::supersede_component("rocm_ipc");
    }
    patches::route_nic_domains();
}

plugin *plugin::activate(const module_settings &settings)
{
    static const bool active = [&] {
        try {
            instance = new (room.data()) plugin(settings);
            instance->attach(settings);
            return true;
        } catch (const error &failure) {
            rocr_has_no_gpu =
                dynamic_cast<const rocm::no_visible_gpu *>(&failure) != nullptr;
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

bool plugin::saw_no_gpu()
{
    return rocr_has_no_gpu;
}

plugin &plugin::get()
{
    return *instance;
}

} // namespace rocm_dmabuf::uct
