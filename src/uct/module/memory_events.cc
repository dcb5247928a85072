// SPDX-License-Identifier: BSD-3-Clause
#include "config.h"

#include "uct/module/memory_events.h"

#include "rocm/memory/existing_memory.h"
#include "uct/abi/adapters.h"
#include "uct/base/status.h"
#include "uct/module/in_tree_module.h"

namespace rocm_dmabuf::uct {
namespace {

// A miss in the memory-type cache means host memory, so the cache must know
// where GPU memory is. It is told no more than "unknown", which makes UCP ask
// mem_query each time: our index is as fast, and the answer can then depend on
// the range and never goes stale.
// https://github.com/openucx/ucx/blob/v1.22.0/src/ucp/core/ucp_context.h#L727
ucm_event_t event_for(ucm_event_type_t type, uintptr_t base, size_t size)
{
    return abi::event_of_memory(rocm::pointer_to(base), size,
                                type == UCM_EVENT_MEM_TYPE_ALLOC
                                    ? abi::ucx_layout.unknown_memory_type
                                    : unsigned{UCS_MEMORY_TYPE_ROCM});
}

void dispatch(ucm_event_type_t type, uintptr_t base, size_t size)
{
    ucm_event_t event = event_for(type, base, size);
    ucx.ucm_event_enter();
    ucx.ucm_event_dispatch(type, &event);
    ucx.ucm_event_leave();
}

class event_source final : public rocm::tracker::observer {
public:
    explicit event_source(rocm::tracker &memory) : memory_(memory) {}

    void on_appeared(uintptr_t base, size_t size) noexcept override
    {
        dispatch(UCM_EVENT_MEM_TYPE_ALLOC, base, size);
    }

    void on_vanishing(const rocm::allocation &gone) noexcept override
    {
        if (gone.on_gpu()) {
            dispatch(UCM_EVENT_MEM_TYPE_FREE, gone.base, gone.size);
        } else {
            ucx.ucm_vm_munmap(rocm::pointer_to(gone.base), gone.size);
        }
    }

    template <typename Report>
    void report_existing(Report report) noexcept
    {
        guarded("GPU memory from before UCX started may be taken for host "
                "memory; set UCX_MEMTYPE_CACHE=n",
                [&] {
                    rocm::report_existing_memory(memory_, report);
                    return UCS_OK;
                });
    }

private:
    rocm::tracker &memory_;
};

std::atomic<event_source *> source;
std::atomic<bool> has_handler;

void report_to_new_handler(abi::event_handler *handler) noexcept
{
    if ((handler->events & UCM_EVENT_MEM_TYPE_ALLOC) == 0) {
        return;
    }
    has_handler = true;
    if (event_source *known = source) {
        known->report_existing([&](uintptr_t base, size_t size) {
            ucm_event_t event = event_for(UCM_EVENT_MEM_TYPE_ALLOC, base, size);
            handler->cb(UCM_EVENT_MEM_TYPE_ALLOC, &event, handler->arg);
        });
    }
}

// Our hooks come with ROCr, since our own index depends on them. UCM has
// just loaded its modules, whose installers it calls next.
ucs_status_t install(int /*events*/) noexcept
{
    supersede_event_installer();
    return UCS_OK;
}

abi::event_installer installer{install, report_to_new_handler, {}};

} // namespace

void install_memory_events()
{
    ucs_list_add_tail(ucx.ucm_event_installer_list, &installer.list);
}

void raise_memory_events(rocm::tracker &memory)
{
    auto *const made = new event_source(memory);
    memory.subscribe(*made);
    source = made;
    // A handler that is older than the source will not ask again.
    if (memory.rocm().started_earlier &&
        (has_handler || *ucx.ucs_memtype_cache_global_instance != nullptr)) {
        made->report_existing([&](uintptr_t base, size_t size) {
            made->on_appeared(base, size);
        });
    }
}

} // namespace rocm_dmabuf::uct
