#include "config.h"

#include "uct/nic_router.h"

#include "rocm/spare_descriptors.h"
#include "uct/domain.h"
#include "uct/status.h"
#include "util/counters.h"
#include "util/format.h"

#include <algorithm>

namespace rocm_dmabuf::uct {
namespace {

const char *const register_each_mapping =
    "the range spans several GPU buffers (VMM mappings), which no single "
    "dma-buf covers; register each mapping by itself for zero-copy";

const char *const how_to_stage =
    UCX_MINOR < 22 ? ". To stage it, use UCX 1.22 or later, or set "
                     "UCX_IB_GPU_DIRECT_RDMA=no"
                   : ". To stage it, set UCX_IB_GPU_DIRECT_RDMA=no";

// Counts every time, and warns the first time.
void note_fallback(counter cause, const char *consequence, const char *reason)
{
    if (count(cause) == 0) {
        PLUGIN_LOG(UCS_LOG_LEVEL_WARN, "%s: %s", consequence, reason);
    }
}

counter cause_of(const error &failure)
{
    switch (failure.kind()) {
    case fault::no_descriptors:
        return counter::fallbacks_no_descriptors;
    case fault::unsupported:
        return counter::fallbacks_no_dmabuf;
    case fault::invalid_argument:
        return counter::fallbacks_nic_refused;
    default:
        return counter::fallbacks_export_failed;
    }
}

// ROCr 6.1 and 6.3 put host pages behind a VMM reservation, which ibv_reg_mr
// would register in the GPU memory's place; later ones put nothing there. On an
// interop mapping of a buffer that KFD did not allocate, amd_acquire() crashes
// the kernel.
bool suits_peermem(const rocm::allocation &memory)
{
    return memory.kind == rocm::memory_kind::pool ||
           memory.kind == rocm::memory_kind::attached;
}

std::string needs_dmabuf(const rocm::allocation &memory)
{
    return std::string(memory.kind == rocm::memory_kind::vmm
                           ? "VMM memory"
                           : "an interop mapping") +
           " reaches a NIC only through dma-buf, and a NIC here uses peermem; "
           "run rocm-dmabuf-info";
}

// Errors are hidden so that a second try can follow without alarm.
std::optional<error> register_fd(int fd, size_t offset, abi::reg_params params,
                                 const nic_router::attempt &reg)
{
    params.flags = flags_of(params) | UCT_MD_MEM_FLAG_HIDE_ERRORS;
    params.field_mask |= abi::reg_field_flags | abi::reg_field_dmabuf_fd |
                         abi::reg_field_dmabuf_offset;
    params.dmabuf_fd = fd;
    params.dmabuf_offset = offset;
    errno = EIO;
    if (reg(params) != UCS_OK) {
        return error(fault::invalid_argument,
                     errno_error("the NIC refused ibv_reg_dmabuf_mr").what());
    }
    count(counter::registrations_dmabuf);
    return std::nullopt;
}

} // namespace

nic_router::nic_router(rocm::tracker &memory, nic_directory &directory,
                       path::mode mode)
    : memory_(memory), directory_(directory), mode_(mode)
{
}

bool nic_router::lacks_path(const std::string &name)
{
    return directory_.survey.decide(name, mode_).chosen == path::route::staging;
}

void nic_router::add(nic &added, bool claims_dmabuf, bool claims_peermem)
{
    const std::lock_guard lock(mutex_);
    if (claims_dmabuf || claims_peermem) {
        added.path = directory_.survey.decide(added.name, mode_);
    } else {
        added.path = {};
        added.path.reason = "UCX_IB_GPU_DIRECT_RDMA=no";
    }
    if (added.path.uses_dmabuf() && !claims_dmabuf) {
        added.path = directory_.survey.decide(added.name, path::mode::no);
        added.path.reason = "this UCX was built without dma-buf support";
        if (added.path.chosen == path::route::staging) {
            added.path.warning =
                added.name +
                " stages GPU memory through the host: " + added.path.reason +
                ", and peermem is missing";
        }
    }
    added.hide_dmabuf = added.path.chosen != path::route::dmabuf &&
                        mode_ != path::mode::no &&
                        memory_.rocm().exports_dmabuf;
    nics_.push_back(&added);
    unannounced_ = true;
    recount();
}

void nic_router::remove(const nic &removed)
{
    const std::lock_guard lock(mutex_);
    nics_.erase(std::find(nics_.begin(), nics_.end(), &removed));
    recount();
}

void nic_router::recount()
{
    bool dmabuf = false;
    bool peermem = false;
    bool peermem_alone = false;
    for (const nic *each : nics_) {
        const path::decision &path = each->path;
        dmabuf |= path.chosen == path::route::dmabuf;
        peermem |= path.chosen == path::route::peermem;
        peermem_alone |=
            path.chosen == path::route::peermem && !path.uses_dmabuf();
    }
    any_dmabuf_ = dmabuf;
    any_peermem_ = peermem;
    any_peermem_alone_ = peermem_alone;
}

void nic_router::announce_new()
{
    const std::lock_guard lock(mutex_);
    unannounced_ = false;
    for (const nic *each : nics_) {
        directory_.announce(each->name, each->path);
    }
}

rocm::dmabuf nic_router::try_export(const rocm::allocation &memory)
{
    try {
        rocm::dmabuf exported = rocm::export_dmabuf(memory_, memory);
        memory_.set_mark(memory, rocm::mark_exported, true);
        return exported;
    } catch (const error &failure) {
        note_fallback(cause_of(failure),
                      "a buffer falls back to peermem or staging",
                      failure.what());
        memory_.recheck(memory);
        return {};
    }
}

bool nic_router::peermem_everywhere()
{
    const std::lock_guard lock(mutex_);
    return std::all_of(nics_.begin(), nics_.end(), [&](const nic *each) {
        return each->path.chosen != path::route::dmabuf ||
               directory_.survey.peermem_works(each->name);
    });
}

// UCP settles on a protocol before it registers, and crashes if the memory
// has meanwhile become unregistrable. So an export is tried in advance, until
// one succeeds, and the answer never goes back from yes to no.
bool nic_router::has_path(const rocm::allocation &memory)
{
    const bool suits = suits_peermem(memory);
    return (suits && !any_dmabuf_) ||
           (memory.marks & rocm::mark_exported) != 0 ||
           try_export(memory).fd.valid() || (suits && peermem_everywhere());
}

void nic_router::keep_from_nics(const rocm::coverage &range)
{
    for (const rocm::allocation &member : memory_.members(range)) {
        memory_.set_mark(member, rocm::mark_staged, true);
    }
}

bool nic_router::registrable(const rocm::coverage &range)
{
    // An overrun is refused at registration, with a message.
    if (!any_direct() || range.shape == rocm::coverage::overrun) {
        return true;
    }
    if (range.shape == rocm::coverage::several_buffers) {
        note_fallback(counter::fallbacks_several_buffers,
                      "staging through host memory", register_each_mapping);
    } else if (any_peermem_alone_ && !suits_peermem(range.first)) {
        // This context never registers it, so its cache needs no eviction.
        note_fallback(counter::fallbacks_no_dmabuf,
                      "staging through host memory",
                      needs_dmabuf(range.first).c_str());
        return false;
    } else if (has_path(range.first)) {
        // UCP's registration cache may hold a staged range over this buffer,
        // and would hand that out, with no NIC key, for anything inside it.
        if (memory_.set_mark(range.first, rocm::mark_staged, false)) {
            ucm_vm_munmap(rocm::pointer_to(range.first.base), range.first.size);
        }
        return true;
    }
    keep_from_nics(range);
    return false;
}

std::optional<error>
nic_router::export_and_register(const rocm::allocation &memory,
                                uintptr_t address, abi::reg_params params,
                                const attempt &reg)
{
    try {
        return rocm::spare_descriptors::cover([&] {
            const rocm::dmabuf exported = rocm::export_dmabuf(memory_, memory);
            return register_fd(exported.fd.get(),
                               exported.offset + (address - memory.base),
                               params, reg);
        });
    } catch (const error &failure) {
        return failure;
    }
}

std::optional<error> nic_router::register_dmabuf(const rocm::allocation &memory,
                                                 uintptr_t address,
                                                 abi::reg_params params,
                                                 const attempt &reg)
{
    if ((params.field_mask & abi::reg_field_dmabuf_fd) != 0 &&
        params.dmabuf_fd != UCT_DMABUF_FD_INVALID) {
        const bool has_offset =
            (params.field_mask & abi::reg_field_dmabuf_offset) != 0;
        return register_fd(params.dmabuf_fd,
                           has_offset ? params.dmabuf_offset : 0, params, reg);
    }
    // The caller asked for no dma-buf, or got none.
    return export_and_register(memory, address, params, reg);
}

ucs_status_t nic_router::register_memory(const nic &target,
                                         const rocm::coverage &range,
                                         uintptr_t address, size_t length,
                                         const abi::reg_params &params,
                                         const attempt &reg)
{
    announce();
    require_within(range, address, length);
    const auto refusal = [&](const std::string &reason) {
        return error(fault::io, "cannot register " +
                                    describe_range(address, length) + ": " +
                                    reason);
    };
    if (range.shape == rocm::coverage::several_buffers) {
        throw refusal(std::string(register_each_mapping) + how_to_stage);
    }
    const rocm::allocation &memory = range.first;
    if (target.path.chosen == path::route::dmabuf ||
        (target.path.uses_dmabuf() && !suits_peermem(memory))) {
        const std::optional<error> failure =
            register_dmabuf(memory, address, params, reg);
        if (!failure) {
            directory_.warn_of_double_count(target.path.dmabuf_cost);
            return UCS_OK;
        }
        memory_.recheck(memory);
        if (!suits_peermem(memory) ||
            !directory_.survey.peermem_works(target.name)) {
            throw refusal(std::string(failure->what()) +
                          ", and peermem cannot stand in" + how_to_stage);
        }
        note_fallback(cause_of(*failure), "a buffer falls back to peermem",
                      failure->what());
    } else if (target.path.chosen == path::route::staging) {
        throw refusal(target.path.reason);
    } else if (!suits_peermem(memory)) {
        throw refusal(needs_dmabuf(memory) + how_to_stage);
    }
    abi::reg_params by_address = params;
    by_address.field_mask &=
        ~(abi::reg_field_dmabuf_fd | abi::reg_field_dmabuf_offset);
    const ucs_status_t status = reg(by_address);
    if (status == UCS_OK) {
        count(counter::registrations_peermem);
        directory_.warn_of_double_count(target.path.peermem_cost);
    }
    return status;
}

} // namespace rocm_dmabuf::uct
