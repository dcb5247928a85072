// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/base/gpu_state.h"

#include "rocm/memory/existing_memory.h"
#include "rocm/runtime/driver.h"
#include "rocm/runtime/exit_guard.h"
#include "rocm/runtime/spare_descriptors.h"
#include "uct/base/plugin.h"
#include "uct/base/status.h"
#include "util/fork.h"

#include <cstdlib>

namespace rocm_dmabuf::uct {
namespace {

// Not on the heap: its alignment needs aligned_alloc, which UCM misses when it
// replaces malloc. A failed start would then free it into the wrong heap.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucm/malloc/malloc_hook.c#L733
alignas(gpu_state) std::array<std::byte, sizeof(gpu_state)> room;

struct hooked_rocr {
    rocm::api hsa;
    bool started_earlier;
    bool is_running = false;
    /// Since it last started.
    bool has_been_tried = false;
};

/// Set before `is_watching`.
gpu_state::listener module_listener;
std::atomic<bool> is_watching;
/// ROCr reports its start under a lock that hsa_init and hsa_shut_down take, so
/// neither is called under this one.
ranked_recursive_mutex mutex{lock_rank::waking};
hooked_rocr *hooked GUARDED_BY(mutex);

/// Keeps ROCr running, and starts it if it is not.
class rocr_reference {
public:
    explicit rocr_reference(const rocm::api &hsa) : hsa_(hsa)
    {
        hsa.check(hsa.hsa_init(), "cannot start ROCr");
    }
    rocr_reference(const rocr_reference &) = delete;
    ~rocr_reference()
    {
        if (!is_kept_) {
            hsa_.hsa_shut_down();
        }
    }

    void keep_until_exit() { is_kept_ = true; }

private:
    const rocm::api &hsa_;
    bool is_kept_ = false;
};

rocm::tracker *find_tracker() noexcept
{
    gpu_state *gpus = gpu_state::join();
    return gpus != nullptr ? &gpus->memory : nullptr;
}

std::optional<rocm::loaded_rocr> find_rocr()
{
    return rocm::find_loaded_rocr(plugin::get().settings.rocr_library);
}

bool is_hooked()
{
    const lock_guard lock(mutex);
    return hooked != nullptr;
}

void adopt(const rocm::api &running, bool started_earlier)
{
    const lock_guard lock(mutex);
    if (hooked == nullptr) {
        // Hooks that are half installed would still need it.
        auto *const first = new hooked_rocr{running, started_earlier};
        watch_forks();
        module_listener.on_rocr(first->hsa, find_tracker);
        hooked = first;
    } else if (hooked->hsa.library_path != running.library_path) {
        throw error(error_kind::unsupported,
                    "it serves the ROCr of " + hooked->hsa.library_path +
                        ", and would take the memory of " +
                        running.library_path +
                        " for host memory; have the process use one ROCr");
    }
    hooked->is_running = true;
    hooked->has_been_tried = false;
    forks_lose_gpu = true;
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

gpu_state::gpu_state(const rocm::api &hsa, bool started_earlier)
    : runtime(hsa, started_earlier), devices(runtime), memory(runtime),
      held(memory, plugin::get().registrations)
{
}

gpu_state &gpu_state::make(const rocm::api &hsa, bool started_earlier)
{
    // Its memory would be taken for host memory, so do not give up at once.
    for (int attempts_left = 2;; --attempts_left) {
        try {
            return *new (room.data()) gpu_state(hsa, started_earlier);
        } catch (const error &failure) {
            if (attempts_left == 0 || failure.kind() == error_kind::no_device) {
                throw;
            }
        }
    }
}

void gpu_state::publish()
{
    plugin &shared = plugin::get();
    rocm::watch_exit();
    rocm::spare_descriptors::start_keeping();
    shared.nics.memory = &memory;
    shared.importer.use_gpus(memory, shared.links,
                             trial_through(shared.nics.survey));
    module_listener.on_tracker(memory);
    instance_.store(this, std::memory_order_release);
    guarded(
        "the CPU may find host pages behind VMM memory from before UCX started",
        [&] {
            rocm::hide_host_pages_of_existing_mappings(memory);
            return UCS_OK;
        },
        UCS_LOG_LEVEL_WARN);
}

gpu_state *gpu_state::join_or_throw()
{
    const rocm::api *hsa = nullptr;
    {
        const lock_guard lock(mutex);
        if (current() != nullptr || hooked == nullptr || !hooked->is_running ||
            hooked->has_been_tried) {
            return current();
        }
        hsa = &hooked->hsa;
    }
    rocr_reference reference(*hsa);
    module_listener.before_memory();
    const lock_guard lock(mutex);
    if (!std::exchange(hooked->has_been_tried, true) && current() == nullptr) {
        gpu_state &made = make(*hsa, hooked->started_earlier);
        reference.keep_until_exit();
        made.publish();
    }
    return current();
}

gpu_state *gpu_state::join() noexcept
{
    if (current() != nullptr || in_forked_child) {
        return current();
    }
    try {
        return join_or_throw();
    } catch (const std::exception &failure) {
        // Many programs on a GPU node rightly have no GPU.
        report("disabled", failure,
               has_kind(failure, error_kind::no_device) ? UCS_LOG_LEVEL_DIAG
                                                        : UCS_LOG_LEVEL_WARN);
        return nullptr;
    }
}

gpu_state &gpu_state::start()
{
    if (gpu_state *running = join()) {
        return *running;
    }
    rocm::require_driver();
    const rocm::api hsa = rocm::api::load(plugin::get().settings.rocr_library);
    const rocr_reference reference(hsa);
    adopt(hsa, false);
    if (gpu_state *started = join_or_throw()) {
        return *started;
    }
    throw error(error_kind::no_device, "no GPU is visible to ROCr");
}

bool gpu_state::may_yet_start()
{
    {
        const lock_guard lock(mutex);
        if (hooked != nullptr && hooked->is_running) {
            return false;
        }
    }
    return !plugin::get().gpus_in_sight().empty();
}

void gpu_state::watch_rocr(const listener &module)
{
    module_listener = module;
    const std::optional<rocm::loaded_rocr> loaded = find_rocr();
    if (loaded) {
        // Refuses one that is too old, while UCX's own module can still serve.
        rocm::api::load(loaded->file);
    }
    if (!loaded || !loaded->is_running) {
        // Beside a profiler of rocprofiler-sdk, ROCr would not call its tools.
        // https://github.com/ROCm/ROCR-Runtime/blob/rocm-6.2.0/src/core/runtime/runtime.cpp#L2137
        setenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1", 1);
    }
    is_watching = true;
    // Another thread may have started it meanwhile.
    look_for_rocr();
}

void gpu_state::look_for_rocr()
{
    if (join() != nullptr) {
        return;
    }
    const std::optional<rocm::loaded_rocr> loaded = find_rocr();
    if (loaded && loaded->is_running && !is_hooked()) {
        adopt(rocm::api::load(loaded->file), true);
        join();
    }
}

void gpu_state::on_rocr_start(const void *inside) noexcept
{
    if (is_watching && !in_forked_child) {
        guarded(
            "disabled",
            [&] {
                adopt(rocm::api::load(path_holding(inside)), false);
                return UCS_OK;
            },
            UCS_LOG_LEVEL_WARN);
    }
}

void gpu_state::on_rocr_stop() noexcept
{
    if (is_watching && !in_forked_child) {
        const lock_guard lock(mutex);
        if (hooked != nullptr) {
            hooked->is_running = false;
            forks_lose_gpu = current() != nullptr;
        }
    }
}

} // namespace rocm_dmabuf::uct
